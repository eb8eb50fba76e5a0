/* What a program may not exceed. Each limit is far above real use, and bounds the time, memory or
 * stack that any input can take. docs/limits.md lists them. */
#ifndef DFC_COMPILER_FRONT_LIMIT_H
#define DFC_COMPILER_FRONT_LIMIT_H

enum {
    LIMIT_FILE_BYTES = 4 << 20, /* also of all text, with aliases expanded */
    LIMIT_YAML_NODES = 300000,  /* with aliases expanded */
    LIMIT_YAML_DEPTH = 32,
    LIMIT_NAME_LENGTH = 128,
    LIMIT_BRACKET_DEPTH = 100,
    LIMIT_EXPRESSION_DEPTH = 1000,
    LIMIT_TERMS = 400000, /* names, numbers and operations in all expressions; and in all calls */
    LIMIT_CALL_DEPTH = 64,
    LIMIT_INCLUDES = 256,
    LIMIT_VALUE_DEPTH = 4096,
    LIMIT_STATEMENTS = 20000,
    LIMIT_OPEN_TRACES = 64,
    LIMIT_CONSTS = 1024,
    LIMIT_LIST_LENGTH = 256, /* of a const; a power of two */
    LIMIT_ARGUMENTS = 256,
    LIMIT_GRAPH_TENSORS = 4096, /* with the temporaries, and each element of an array */
    LIMIT_ITERATIONS = 100000,  /* of all the loops of a graph */
    LIMIT_GRAPH_DEPTH = 32,
    LIMIT_STATES = 256,
    LIMIT_INDICES = 48, /* the rest of MAX_INDICES is left to the passes */
    LIMIT_ERRORS = 50,
};

#endif
