#include "codegen/lines.h"

#include <llvm-c/DebugInfo.h>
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

void lines_begin(Translation *translation, const char *name) {
    static const char flag[] = "Debug Info Version";
    if (!translation->kernel->source_path)
        return;
    const char *path = without_double_quotes(translation->kernel->source_path, translation->arena);
    LLVMValueRef version =
        LLVMConstInt(translate_type(translation, REG_I32), LLVMDebugMetadataVersion(), false);
    LLVMAddModuleFlag(translation->module, LLVMModuleFlagBehaviorWarning, flag, strlen(flag),
                      LLVMValueAsMetadata(version));

    LLVMDIBuilderRef builder = LLVMCreateDIBuilder(translation->module);
    LLVMMetadataRef file = LLVMDIBuilderCreateFile(builder, path, strlen(path), "", 0);
    LLVMDIBuilderCreateCompileUnit(builder, LLVMDWARFSourceLanguageC, file, "dfc", strlen("dfc"),
                                   true, "", 0, 0, "", 0, (LLVMDWARFEmissionKind)DIRECTIVES_ONLY, 0,
                                   false, false, "", 0, "", 0);
    LLVMMetadataRef type =
        LLVMDIBuilderCreateSubroutineType(builder, file, NULL, 0, LLVMDIFlagZero);
    translation->scope = LLVMDIBuilderCreateFunction(builder, file, name, strlen(name), "", 0, file,
                                                     1, type, false, true, 1, LLVMDIFlagZero, true);
    LLVMSetSubprogram(translation->function, translation->scope);
    LLVMDIBuilderFinalize(builder);
    LLVMDisposeDIBuilder(builder);
}

/* What no line of the file causes, such as the plan, goes to the first. */
void lines_move_to(const Translation *translation, Location location) {
    if (!translation->scope)
        return;
    if (location.file != translation->kernel->source)
        location = (Location){.line = 1};
    LLVMSetCurrentDebugLocation2(translation->builder,
                                 LLVMDIBuilderCreateDebugLocation(translation->context,
                                                                  location.line, location.column,
                                                                  translation->scope, NULL));
}

void lines_append_module(Text *unit, const char *module) {
    static const char *const directives[] = {FILE_DIRECTIVE, PLACE_DIRECTIVE};
    int number = 1;
    for (const char *at = text_string(unit); (at = strstr(at, "\n" FILE_DIRECTIVE)); at++)
        number++;
    while (*module) {
        for (size_t i = 0; i < COUNT_OF(directives); i++) {
            if (strncmp(module, directives[i], strlen(directives[i])) != 0)
                continue;
            text_format(unit, "%s%d", directives[i], number);
            module += strlen(directives[i]) + strlen("1");
        }
        size_t length = strcspn(module, "\n");
        length += module[length] == '\n';
        text_append(unit, module, length);
        module += length;
    }
}
