#include "codegen/lines.h"

#include <llvm-c/DebugInfo.h>
#include <stdlib.h>
#include <string.h>

/* LLVM's DebugDirectivesOnly, which the C API passes on but does not name. The kinds that it names
 * mark the module `debug`, and ptxas then stops optimising. */
enum { DIRECTIVES_ONLY = LLVMDWARFEmissionLineTablesOnly + 1 };

#define FILE_DIRECTIVE "\t.file\t"
#define PLACE_DIRECTIVE "\t.loc\t"

/* ptxas ends a string at any double quote, escaped or not. */
static const char *without_double_quotes(const char *path, Arena *arena) {
    char *copy = arena_format(arena, "%s", path);
    for (char *at = copy; (at = strchr(at, '"'));)
        *at = '\'';
    return copy;
}

static LLVMMetadataRef describe_file(const Translation *translation, LLVMDIBuilderRef builder,
                                     size_t source) {
    const char *path =
        without_double_quotes(translation->kernel->sources.items[source].path, translation->arena);
    return LLVMDIBuilderCreateFile(builder, path, strlen(path), "", 0);
}

void lines_begin(Translation *translation, const char *name) {
    static const char flag[] = "Debug Info Version";
    size_t count = translation->kernel->sources.count;
    if (!count)
        return;
    LLVMValueRef version =
        LLVMConstInt(translate_type(translation, REG_I32), LLVMDebugMetadataVersion(), false);
    LLVMAddModuleFlag(translation->module, LLVMModuleFlagBehaviorWarning, flag, strlen(flag),
                      LLVMValueAsMetadata(version));

    LLVMDIBuilderRef builder = LLVMCreateDIBuilder(translation->module);
    LLVMMetadataRef file = describe_file(translation, builder, 0);
    LLVMDIBuilderCreateCompileUnit(builder, LLVMDWARFSourceLanguageC, file, "dfc", strlen("dfc"),
                                   true, "", 0, 0, "", 0, (LLVMDWARFEmissionKind)DIRECTIVES_ONLY, 0,
                                   false, false, "", 0, "", 0);
    LLVMMetadataRef type =
        LLVMDIBuilderCreateSubroutineType(builder, file, NULL, 0, LLVMDIFlagZero);
    LLVMMetadataRef *scopes = translation->scopes =
        ARENA_ARRAY(translation->arena, LLVMMetadataRef, count);
    scopes[0] = LLVMDIBuilderCreateFunction(builder, file, name, strlen(name), "", 0, file, 1, type,
                                            false, true, 1, LLVMDIFlagZero, true);
    for (size_t i = 1; i < count; i++)
        scopes[i] = LLVMDIBuilderCreateLexicalBlockFile(builder, scopes[0],
                                                        describe_file(translation, builder, i), 0);
    LLVMSetSubprogram(translation->function, scopes[0]);
    LLVMDIBuilderFinalize(builder);
    LLVMDisposeDIBuilder(builder);
}

/* What no line causes, such as the plan, goes to the first line of the first file. */
void lines_move_to(const Translation *translation, Location location) {
    const Kernel *kernel = translation->kernel;
    if (!translation->scopes)
        return;
    size_t source = 0;
    while (source < kernel->sources.count && kernel->sources.items[source].file != location.file)
        source++;
    if (source == kernel->sources.count) {
        source = 0;
        location = (Location){.line = 1};
    }
    LLVMSetCurrentDebugLocation2(
        translation->builder,
        LLVMDIBuilderCreateDebugLocation(translation->context, location.line, location.column,
                                         translation->scopes[source], NULL));
}

void lines_append_module(Text *unit, const char *module) {
    static const char *const directives[] = {FILE_DIRECTIVE, PLACE_DIRECTIVE};
    long earlier = 0;
    for (const char *at = text_string(unit); (at = strstr(at, "\n" FILE_DIRECTIVE)); at++)
        earlier++;
    while (*module) {
        for (size_t i = 0; i < COUNT_OF(directives); i++) {
            if (strncmp(module, directives[i], strlen(directives[i])) != 0)
                continue;
            char *rest;
            long number = strtol(module + strlen(directives[i]), &rest, 10);
            text_format(unit, "%s%ld", directives[i], earlier + number);
            module = rest;
        }
        size_t length = strcspn(module, "\n");
        length += module[length] == '\n';
        text_append(unit, module, length);
        module += length;
    }
}
