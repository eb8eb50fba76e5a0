/* Atomic addition of an integer or an f32. */
#include "compiler/scalar/parts.h"

/* `word` with `element` added to the field that starts at bit `shift`. */
static Reg add_to_field(Builder *builder, Type type, Reg word, Reg shift, Reg element) {
    Reg lowered = emit_binary(builder, T_SHIFT_RIGHT, word, shift), old, bits;
    scalar_unpack(builder, type, &lowered, 1, &old);
    old = cast_element(builder, TYPE_I64, type, old);
    Reg addends[] = {old, cast_element(builder, TYPE_I64, type, element)};
    Reg sum = cast_element(builder, type, TYPE_I64,
                           scalar_apply(builder, OP_ADD, TYPE_I64, TYPE_I64, addends));
    scalar_pack(builder, type, &sum, 1, &bits);

    Reg changed = with_integer(builder, T_AND, emit_binary(builder, T_XOR, bits, lowered),
                               (1 << type_bits(type)) - 1);
    return emit_binary(builder, T_XOR, word, emit_binary(builder, T_SHIFT_LEFT, changed, shift));
}

/* `swap` is a compare-and-swap at `address`, of bits that have the element from `shift` up. */
static Block *add_by_swapping(Builder *builder, Instruction swap, Type type, Reg address, Reg shift,
                              Reg element) {
    block_open(builder);
    /* Any first guess will do: a swap that fails returns what is there. */
    Reg guess = emit_variable(builder, emit_i32(builder, 0));
    block_open(builder);
    Reg expected = emit_read(builder, guess);
    const Reg operands[] = {emit_bool(builder, true), address,
                            add_to_field(builder, type, expected, shift, element), expected};
    swap.operands = operands;
    swap.operand_count = COUNT_OF(operands);
    swap.result_count = 1;
    Reg found = emit(builder, REG_I32, &swap);
    emit_write(builder, guess, found);
    emit_break_if(builder, emit_binary(builder, T_EQUAL, found, expected));
    emit_loop(builder, block_close(builder));
    return block_close(builder);
}

/* Whether `edge` cuts through the word that holds `address`. */
static Reg cuts_word(Builder *builder, Reg edge, Reg address) {
    Reg word = int_constant(builder, WORD_BYTES);
    Reg is_whole = int_equal(builder, int_modulo(builder, edge, word), int_constant(builder, 0));
    return emit_and(
        builder, emit_not(builder, is_whole),
        int_equal(builder, int_divide(builder, edge, word), int_divide(builder, address, word)));
}

static void add_narrow(Builder *builder, Type type, Reg address, Reg element, Extent tensor) {
    Reg at_edge = emit_or(builder, cuts_word(builder, tensor.start, address),
                          cuts_word(builder, tensor.end, address));
    Reg shift = with_integer(builder, T_AND, int_as(builder, address, REG_I32), WORD_BYTES - 1);
    Block *alone =
        add_by_swapping(builder, (Instruction){T_SWAP_NARROW, .immediate = type_bytes(type)}, type,
                        address, emit_i32(builder, 0), element);
    Block *in_word = add_by_swapping(builder, (Instruction){T_ATOMIC, .mode = ATOMIC_COMPARE_SWAP},
                                     type, with_integer(builder, T_AND, address, -WORD_BYTES),
                                     with_integer(builder, T_MULTIPLY, shift, 8), element);
    emit_if(builder, at_edge, alone, in_word);
}

void scalar_add_atomically(Builder *builder, Type type, Reg condition, Reg address, Reg element,
                           Extent tensor) {
    address = int_as(builder, address, REG_I64);
    if (type_bytes(type) >= WORD_BYTES) {
        Reg addend = scalar_to_storage(builder, type, element);
        emit(builder, REG_BOOL,
             &(Instruction){T_REDUCE_ADD, .element = type, OPERANDS(condition, address, addend)});
        return;
    }
    block_open(builder);
    add_narrow(builder, type, address, element, tensor);
    emit_if(builder, condition, block_close(builder), NULL);
}
