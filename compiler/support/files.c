/* Whole files, written atomically. */
#include "compiler/support/files.h"

#include "codegen/interrupt.h"
#include "compiler/front/front.h"
#include "ir/eval/arguments.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

int file_read(const char *path, Text *contents) {
    struct stat status;
    if (stat(path, &status) != 0)
        return errno;
    if (S_ISCHR(status.st_mode)) /* it may never end */
        return EINVAL;
    if ((size_t)status.st_size > host_memory_bytes())
        return EFBIG;
    /* Growing by steps would touch twice the pages, and those are most of a cache hit's time. */
    text_reserve(contents, (size_t)status.st_size);
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return errno;
    char block[1 << 14];
    ssize_t count;
    while ((count = read(file, block, sizeof block)) > 0)
        text_append(contents, block, (size_t)count);
    int error = count < 0 ? errno : 0;
    close(file);
    return error;
}

const SourceFile *document_read(const char *path, Diagnostics *diagnostics) {
    Text bytes = {.arena = diagnostics->arena};
    int error = file_read(path, &bytes);
    if (!error)
        return source_file_decode(path, &bytes, diagnostics);
    diagnose(diagnostics, SEVERITY_ERROR, NOWHERE, "cannot read '%s': %s", path, strerror(error));
    return NULL;
}

static int create_parent(Arena *arena, const char *path) {
    const char *slash = strrchr(path, '/');
    if (!slash || slash == path)
        return 0;
    return folder_create(arena, arena_format(arena, "%.*s", (int)(slash - path), path));
}

int folder_create(Arena *arena, const char *path) {
    struct stat status;
    if (stat(path, &status) == 0)
        return S_ISDIR(status.st_mode) ? 0 : ENOTDIR;
    int error = errno == ENOENT ? create_parent(arena, path) : errno;
    return error || mkdir(path, 0777) == 0 || errno == EEXIST ? error : errno;
}

int folder_list(Arena *arena, const char *path, PathList *names) {
    DIR *folder = opendir(path);
    if (!folder)
        return errno;
    for (const struct dirent *entry; (entry = readdir(folder));)
        LIST_PUSH(arena, *names, arena_format(arena, "%s", entry->d_name));
    closedir(folder);
    return 0;
}

bool folder_exists(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

const char *path_absolute(Arena *arena, const char *path) {
    char resolved[PATH_MAX];
    return realpath(path, resolved) ? arena_format(arena, "%s", resolved) : path;
}

/* Whether both paths lead to one file that exists. */
static bool files_are_same(const char *one, const char *other) {
    struct stat first, second;
    return stat(one, &first) == 0 && stat(other, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

/* Beside `path`, since a rename cannot leave its file system. Not by mkstemp, whose files ignore
 * the umask. */
static const char *temporary_path(Arena *arena, const char *path) {
    uint64_t salt = (uintptr_t)arena;
    if (getentropy(&salt, sizeof salt) != 0)
        salt ^= (uint64_t)getpid();
    const char *slash = strrchr(path, '/');
    int folder_length = slash ? (int)(slash + 1 - path) : 0;
    return arena_format(arena, "%.*s" TEMPORARY_PREFIX "%016" PRIx64 TEMPORARY_SUFFIX,
                        folder_length, path, salt);
}

/* Closes `file`, which may be the -1 of an open that failed. */
static int write_and_close(int file, const Text *contents) {
    if (file < 0)
        return errno;
    int error = 0;
    for (size_t done = 0; !error && done < contents->length;) {
        ssize_t count = write(file, contents->bytes + done, contents->length - done);
        if (count >= 0)
            done += (size_t)count;
        else if (errno != EINTR)
            error = errno;
    }
    return close(file) != 0 && !error ? errno : error;
}

typedef struct {
    const char *final, *temporary; /* NULL for what is no regular file, and must stay what it is */
} Replacement;

static Replacement plan_replacement(Arena *arena, const char *path) {
    struct stat status;
    char target[PATH_MAX];
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return (Replacement){0};
    if (lstat(path, &status) == 0 && S_ISLNK(status.st_mode) && realpath(path, target))
        path = arena_format(arena, "%s", target);
    return (Replacement){path, temporary_path(arena, path)};
}

/* It takes the permissions and the group of the file that it will replace, before it holds
 * anything. Where the group cannot be kept, the new one gets no more rights than everyone has. */
static int create_temporary(const Replacement *replacement) {
    struct stat old;
    bool replaces = stat(replacement->final, &old) == 0;
    int file = open(replacement->temporary, O_WRONLY | O_CLOEXEC | O_CREAT | O_EXCL,
                    replaces ? 0600 : 0666);
    if (file < 0 || !replaces)
        return file;
    mode_t mode = old.st_mode & 0777;
    if (fchown(file, old.st_uid, old.st_gid) != 0 && fchown(file, (uid_t)-1, old.st_gid) != 0)
        mode &= ~(mode_t)S_IRWXG | (mode & S_IRWXO) << 3;
    fchmod(file, mode); /* fails only on a file system without modes */
    return file;
}

int files_replace(Arena *arena, const FileToWrite *files, size_t count, const char **culprit) {
    Replacement *plan = ARENA_ARRAY(arena, Replacement, count);
    int error = 0;
    /* A pipe may block for ever, so it is written while a signal can still end the process. */
    for (size_t i = 0; !error && i < count; i++) {
        *culprit = files[i].path;
        plan[i] = plan_replacement(arena, files[i].path);
        if (!plan[i].temporary)
            error = write_and_close(open(files[i].path, O_WRONLY | O_CLOEXEC), files[i].contents);
    }

    interrupt_hold();
    for (size_t i = 0; !error && i < count; i++) {
        *culprit = files[i].path;
        if (plan[i].temporary)
            error = write_and_close(create_temporary(&plan[i]), files[i].contents);
    }
    for (size_t i = 0; !error && i < count; i++) {
        *culprit = files[i].path;
        error = plan[i].temporary && rename(plan[i].temporary, plan[i].final) != 0 ? errno : 0;
    }
    for (size_t i = 0; error && i < count; i++)
        if (plan[i].temporary)
            unlink(plan[i].temporary);
    interrupt_release();
    return error;
}

static bool is_current(Arena *arena, const FileToWrite *file) {
    struct stat status;
    Text found = {.arena = arena};
    size_t length = file->contents->length;
    return stat(file->path, &status) == 0 && S_ISREG(status.st_mode) &&
           (size_t)status.st_size == length && file_read(file->path, &found) == 0 &&
           found.length == length &&
           memcmp(text_string(&found), text_string(file->contents), length) == 0;
}

bool check_spares_inputs(const char *path, const PathList *inputs, Diagnostics *diagnostics) {
    for (size_t i = 0; i < inputs->count; i++) {
        if (!files_are_same(path, inputs->items[i]))
            continue;
        diagnose(diagnostics, SEVERITY_ERROR, NOWHERE, "the output '%s' would replace an input",
                 path);
        return diagnose_hint(diagnostics, "write it to another folder");
    }
    return true;
}

bool files_update(const FileToWrite *files, size_t count, const PathList *inputs,
                  Diagnostics *diagnostics) {
    Arena *arena = diagnostics->arena;
    LIST(FileToWrite) changed = {0};
    const char *culprit = NULL;
    int error = 0;
    for (size_t i = 0; !error && i < count; i++) {
        if (is_current(arena, &files[i]))
            continue;
        if (!check_spares_inputs(files[i].path, inputs, diagnostics))
            return false;
        LIST_PUSH(arena, changed, files[i]);
        culprit = files[i].path;
        error = create_parent(arena, culprit);
    }
    if (!error)
        error = files_replace(arena, changed.items, changed.count, &culprit);
    return !error || diagnose(diagnostics, SEVERITY_ERROR, NOWHERE, "cannot write '%s': %s",
                              culprit, strerror(error));
}

void paths_add(Arena *arena, PathList *paths, const char *path) {
    for (size_t i = 0; i < paths->count; i++)
        if (strcmp(paths->items[i], path) == 0)
            return;
    LIST_PUSH(arena, *paths, arena_format(arena, "%s", path));
}
