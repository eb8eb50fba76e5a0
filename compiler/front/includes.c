/* Gathers the consts and functions of a program and of the files that it includes. */
#include "compiler/front/checker.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

typedef struct {
    dev_t device;
    ino_t inode;
    bool open; /* its own includes are being read */
} Visit;

typedef struct {
    Checker *checker;
    LIST(Visit) visits;
    size_t bytes;
    LIST(Entry) consts; /* the weakest first */
} Gathering;

static void gather(Gathering *gathering, const SourceFile *file, const Definitions *sections);

static const char *path_beside(Arena *arena, const char *including, const char *path) {
    const char *slash = strrchr(including, '/');
    if (*path == '/' || !slash)
        return path;
    return arena_format(arena, "%.*s/%s", (int)(slash - including), including, path);
}

static const Visit *find_visit(const Gathering *gathering, const struct stat *facts) {
    for (size_t i = 0; i < gathering->visits.count; i++) {
        const Visit *visit = &gathering->visits.items[i];
        if (visit->device == facts->st_dev && visit->inode == facts->st_ino)
            return visit;
    }
    return NULL;
}

static bool read_included(Gathering *gathering, const char *path) {
    static const char *const keys[] = {"dfc", "include", "consts", "functions"};
    Checker *checker = gathering->checker;
    LIST_PUSH(checker->arena, checker->included, path);
    const SourceFile *file = source_file_read(checker->arena, path, checker->diagnostics);
    const Node *root = file ? node_read(file, checker->arena, checker->diagnostics) : NULL;
    if (!root || !check_dialect(checker, root))
        return false;
    gathering->bytes += root->bytes;
    const Node *fields[COUNT_OF(keys)];
    bool sound = node_fields(root, keys, COUNT_OF(keys), fields, checker->diagnostics);
    if (!fields[0])
        REFUSE(checker, root->location, "add 'dfc: 1', the version of the language",
               "the included file has no 'dfc'");
    gather(gathering, file, &(Definitions){fields[1], fields[2], fields[3]});
    return sound;
}

/* A file that is reached a second time adds nothing. False if some of its names may be lost. */
static bool include(Gathering *gathering, const SourceFile *including, const Node *item) {
    Checker *checker = gathering->checker;
    if (!node_expect(item, NODE_SCALAR, "an item of 'include'", checker->diagnostics))
        return false;
    const char *path = path_beside(checker->arena, including->path, item->text);
    struct stat facts;
    int error = stat(path, &facts) ? errno : 0;
    if (error || !S_ISREG(facts.st_mode))
        return REFUSE(checker, item->location, "the path starts from the folder of this file",
                      "cannot include '%s': %s", path,
                      error ? strerror(error) : "it is not a regular file");
    const Visit *earlier = find_visit(gathering, &facts);
    if (earlier)
        return !earlier->open ||
               REFUSE(checker, item->location, "move what the files share into one of its own",
                      "the includes form a cycle: '%s' includes itself by this line", path);
    if (checker->included.count == LIMIT_INCLUDES || gathering->bytes > LIMIT_FILE_BYTES)
        return REFUSE(checker, item->location, "include only what the program uses",
                      "the program includes more than %d files, or more than %d MiB",
                      LIMIT_INCLUDES, LIMIT_FILE_BYTES >> 20);
    size_t place = gathering->visits.count;
    LIST_PUSH(checker->arena, gathering->visits, (Visit){facts.st_dev, facts.st_ino, true});
    bool sound = read_included(gathering, path);
    gathering->visits.items[place].open = false;
    return sound;
}

static void gather(Gathering *gathering, const SourceFile *file, const Definitions *sections) {
    Checker *checker = gathering->checker;
    const Node *list = as_list(checker, sections->include, "'include'");
    for (size_t i = 0; i < list->entries.count && checker->diagnostics->list.count <= LIMIT_ERRORS;
         i++)
        if (!include(gathering, file, list->entries.items[i].value))
            checker->lost_names = true;
    if (has_entries(checker, sections->consts, "'consts'"))
        for (size_t i = 0; i < sections->consts->entries.count; i++)
            LIST_PUSH(checker->arena, gathering->consts, sections->consts->entries.items[i]);
    declare_functions(checker, sections->functions, &checker->functions);
}

const Node *gather_definitions(Checker *checker, const SourceFile *file,
                               const Definitions *sections) {
    Gathering gathering = {.checker = checker};
    struct stat facts;
    if (sections->include && stat(file->path, &facts) == 0)
        LIST_PUSH(checker->arena, gathering.visits, (Visit){facts.st_dev, facts.st_ino, true});
    gather(&gathering, file, sections);

    Entry *entries = gathering.consts.items;
    NameTable strongest = {.arena = checker->arena};
    for (size_t i = 0; i < gathering.consts.count; i++)
        names_set(&strongest, entries[i].key->text, &entries[i]);
    Node *consts = ARENA_NEW(checker->arena, Node);
    *consts = (Node){.kind = NODE_MAPPING, .text = ""};
    for (size_t i = 0; i < gathering.consts.count; i++)
        if (names_find(&strongest, entries[i].key->text) == &entries[i])
            LIST_PUSH(checker->arena, consts->entries, entries[i]);
    return consts;
}
