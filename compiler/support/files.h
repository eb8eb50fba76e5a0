/* Reading and writing whole files, so that no half-written one ever has its final name. */
#ifndef DFC_COMPILER_SUPPORT_FILES_H
#define DFC_COMPILER_SUPPORT_FILES_H

#include "codegen/ptxas.h"

#define TEMPORARY_PREFIX ".dfc-"
#define TEMPORARY_SUFFIX ".tmp"

typedef struct {
    const char *path;
    const Text *contents;
} FileToWrite;

/* These return 0, or the errno of what went wrong. */
int file_read(const char *path, Text *contents);
int folder_create(Arena *arena, const char *path); /* and its parents; it may exist */
int folder_list(Arena *arena, const char *path, PathList *names);

/* A JSON file of a kind that dfc writes, and so of any size. NULL after an error. */
const SourceFile *document_read(const char *path, Diagnostics *diagnostics);

bool folder_exists(const char *path);

/* `path` itself if it leads to no file. */
const char *path_absolute(Arena *arena, const char *path);

/* Writes all the files under temporary names, and only then renames them: a full disk leaves the
 * earlier versions of all. A file keeps its mode, a link is followed, and a device or a pipe is
 * written in place. On failure `*culprit` is the path at fault. */
int files_replace(Arena *arena, const FileToWrite *files, size_t count, const char **culprit);

/* False after an error, if `path` is one of `inputs`. */
bool check_spares_inputs(const char *path, const PathList *inputs, Diagnostics *diagnostics);

/* Writes a command's outputs by files_replace, making their folders. A file that has the right
 * contents already keeps its time stamp. Refuses to replace one of `inputs`. */
bool files_update(const FileToWrite *files, size_t count, const PathList *inputs,
                  Diagnostics *diagnostics);

/* Adds a copy of `path`, unless the list has it. */
void paths_add(Arena *arena, PathList *paths, const char *path);

#endif
