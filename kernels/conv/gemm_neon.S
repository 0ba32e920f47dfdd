// The GEMM micro-kernels for AArch64, as gemm_kernel.h describes them. They are in assembly because
// the largest tile needs all 32 vector registers, and because a core that runs in order, such as
// the Cortex-A55, needs each load placed well before its use. The others do not mind that order.
//
// One macro, `kernel`, holds the loops over tiles, taps and depth. A kind of arithmetic supplies
// three macros: KIND_start sets the sums, KIND_run adds one tap, and KIND_finish stores the tile.
// The symbols ROWS and VECTORS give the size of the tile that is being assembled.
//
//   x0  the Strip           x5  the weights            x9-x14  the rows of a
//   x1  tiles left          x6  bytes of depth done    x15     the address to prefetch
//   x2  a                   x7  taps left              x16     its step
//   x3  a_stride            x8  this tap's pointers    x17     spare
//   x4  depth_bytes         v0-v7  operands            v8-v31  sums
        .arch armv8.6-a+fp16+dotprod+i8mm
        .text

// Offsets in Strip.
#define TAPS 32
#define BIAS 48
#define Y 64
#define AHEAD 80
#define RESIDUAL 96
#define FLAGS 112
#define MIN 120
#define MAX 124

// Invokes `op` for each row, with its number, its pointer and its four vectors of sums.
.macro each_row op, args:vararg
        \op 0, x9, 8, 9, 10, 11, \args
  .if ROWS > 1
        \op 1, x10, 12, 13, 14, 15, \args
  .endif
  .if ROWS > 2
        \op 2, x11, 16, 17, 18, 19, \args
  .endif
  .if ROWS > 3
        \op 3, x12, 20, 21, 22, 23, \args
  .endif
  .if ROWS > 4
        \op 4, x13, 24, 25, 26, 27, \args
  .endif
  .if ROWS > 5
        \op 5, x14, 28, 29, 30, 31, \args
  .endif
.endm

// Assembles the instruction if the tile has vector `j`.
.macro if_vector j, instruction:vararg
  .if \j < VECTORS
        \instruction
  .endif
.endm

.macro strided_row i, pointer, unused:vararg
        mov \pointer, x2
        add x2, x2, x3
.endm

.macro listed_row i, pointer, unused:vararg
        ldr \pointer, [x8, 8 * \i]
.endm

// These two move x5 on by x6.
.macro load_row i, pointer, s0, s1, s2, s3, unused:vararg
        ldr q\s0, [x5]
        if_vector 1, ldr q\s1, [x5, 16]
        if_vector 2, ldr q\s2, [x5, 32]
        if_vector 3, ldr q\s3, [x5, 48]
        add x5, x5, x6
.endm

// The registers must be consecutive.
.macro store_row i, pointer, s0, s1, s2, s3, to=x5, stride=x6
  .if VECTORS == 1
        st1 {v\s0\().16b}, [\to], \stride
  .elseif VECTORS == 2
        st1 {v\s0\().16b-v\s1\().16b}, [\to], \stride
  .elseif VECTORS == 3
        st1 {v\s0\().16b-v\s2\().16b}, [\to], \stride
  .else
        st1 {v\s0\().16b-v\s3\().16b}, [\to], \stride
  .endif
.endm

.macro combine_row op, t, s0, s1, s2, s3, o0, o1, o2, o3
        \op v\s0\().\t, v\s0\().\t, v\o0\().\t
        if_vector 1, \op v\s1\().\t, v\s1\().\t, v\o1\().\t
        if_vector 2, \op v\s2\().\t, v\s2\().\t, v\o2\().\t
        if_vector 3, \op v\s3\().\t, v\s3\().\t, v\o3\().\t
.endm

.macro add_row i, pointer, s0, s1, s2, s3, op, t
        load_row \i, \pointer, 0, 1, 2, 3
        combine_row \op, \t, \s0, \s1, \s2, \s3, 0, 1, 2, 3
.endm

.macro limit_row i, pointer, s0, s1, s2, s3, op, t
        combine_row \op, \t, \s0, \s1, \s2, \s3, 0, 0, 0, 0
.endm

.macro start_from_bias
        ldp x5, x6, [x0, BIAS]
        each_row load_row
        str x5, [x0, BIAS]
.endm

.macro store_tile
        ldp x5, x6, [x0, Y]
        each_row store_row
        str x5, [x0, Y]
.endm

.macro prefetch
        prfm pldl2keep, [x15]
        add x15, x15, x16
.endm

// f32, f16 and dot products have one form. A vector of a row holds several lanes, and each lane
// multiplies 64 bytes of the panel. The panel's vectors are numbered in the order of their use, and
// go through a ring of registers: two beside the tallest tile, and otherwise four.

.macro load_a i, pointer, s0, s1, s2, s3, size
        ldr \size\i, [\pointer, x6]
.endm

.macro with_weights op, number, args:vararg
  .if ROWS == 6 && (\number) % 2 == 0
        \op 6, \number, \args
  .elseif ROWS == 6
        \op 7, \number, \args
  .elseif (\number) % 4 == 0
        \op 28, \number, \args
  .elseif (\number) % 4 == 1
        \op 29, \number, \args
  .elseif (\number) % 4 == 2
        \op 30, \number, \args
  .else
        \op 31, \number, \args
  .endif
.endm

.macro load_weights b, number, count
  .if (\number) < (\count)
        ldr q\b, [x5, (\number) / VECTORS * 64 + (\number) % VECTORS * 16]
  .endif
.endm

.macro multiply_row i, pointer, s0, s1, s2, s3, kind, b, lane
  .if COLUMN == 0
        \kind\()_multiply \s0, \b, \i, \lane
  .elseif COLUMN == 1
        \kind\()_multiply \s1, \b, \i, \lane
  .elseif COLUMN == 2
        \kind\()_multiply \s2, \b, \i, \lane
  .else
        \kind\()_multiply \s3, \b, \i, \lane
  .endif
.endm

.macro multiply_column b, number, kind
        .set COLUMN, (\number) % VECTORS
        .set LANE, (\number) / VECTORS
        each_row multiply_row, \kind, \b, LANE
.endm

// Adds `lanes` lanes, which a load of `size` gives and which take `bytes`.
.macro add_lanes kind, lanes, size, bytes
        .set COUNT, \lanes * VECTORS
        .set LEAD, 3
  .if ROWS == 6
        .set LEAD, 1
  .endif
        .set NUMBER, 0
  .rept LEAD
        with_weights load_weights, NUMBER, COUNT
        .set NUMBER, NUMBER + 1
  .endr
        each_row load_a, \size
        add x6, x6, \bytes
        .set NUMBER, 0
  .rept COUNT
        .set LATER, NUMBER + LEAD
        with_weights load_weights, LATER, COUNT
        with_weights multiply_column, NUMBER, \kind
        .set NUMBER, NUMBER + 1
  .endr
        add x5, x5, \lanes * 64
.endm

.macro run_by_lanes kind, lanes, lane_size, lane_bytes
        mov x6, 0
        ands x17, x4, -16
        b.eq 5f
4:      prefetch
        add_lanes \kind, \lanes, q, 16
        cmp x6, x17
        b.ne 4b
        cmp x6, x4
        b.eq 6f
5:      add_lanes \kind, 1, \lane_size, \lane_bytes
        cmp x6, x4
        b.ne 5b
6:
.endm

.macro finish_floats kind, t
        ldp x5, x6, [x0, RESIDUAL]
        ldr x17, [x0, FLAGS]
        cbz x5, 7f
        each_row add_row, fadd, \t
        str x5, [x0, RESIDUAL]
7:      tbz x17, 0, 8f
        \kind\()_limit MIN
        each_row limit_row, fmax, \t
8:      tbz x17, 1, 9f
        \kind\()_limit MAX
        each_row limit_row, fmin, \t
9:      store_tile
.endm

.macro f32_multiply sum, b, a, lane
        fmla v\sum\().4s, v\b\().4s, v\a\().s[\lane]
.endm
.macro f32_limit offset
        ldr s0, [x0, \offset]
        dup v0.4s, v0.s[0]
.endm
.macro f32_start
        start_from_bias
.endm
.macro f32_run
        run_by_lanes f32, 4, s, 4
.endm
.macro f32_finish
        finish_floats f32, 4s
.endm

.macro f16_multiply sum, b, a, lane
        fmla v\sum\().8h, v\b\().8h, v\a\().h[\lane]
.endm
.macro f16_limit offset
        ldr s0, [x0, \offset]
        fcvt h0, s0
        dup v0.8h, v0.h[0]
.endm
.macro f16_start
        ldr x17, [x0, FLAGS]
        tbnz x17, 2, 11f
        start_from_bias
        b 12f
11:     adrp x5, zeros
        add x5, x5, :lo12:zeros
        mov x6, 0
        each_row load_row
12:
.endm
.macro f16_run
        run_by_lanes f16, 8, h, 2
.endm
.macro f16_finish
        ldr x17, [x0, FLAGS]
        tbz x17, 2, 13f
        ldp x5, x6, [x0, BIAS]
        each_row add_row, fadd, 8h
        str x5, [x0, BIAS]
13:     finish_floats f16, 8h
.endm

.macro dot_multiply sum, b, a, lane
        sdot v\sum\().4s, v\b\().16b, v\a\().4b[\lane]
.endm
.macro dot_start
        start_from_bias
.endm
.macro dot_run
        run_by_lanes dot, 4, s, 4
.endm
.macro dot_finish
        store_tile
.endm

// The other integer kernels need two registers for each vector of the panel's width, so eight for
// a row or a pair of rows. They start from zero, and add the bias last.

.macro clear_eight s0, s1, s2, s3, s4, s5, s6, s7
        movi v\s0\().2d, 0
        movi v\s1\().2d, 0
        if_vector 1, movi v\s2\().2d, 0
        if_vector 1, movi v\s3\().2d, 0
        if_vector 2, movi v\s4\().2d, 0
        if_vector 2, movi v\s5\().2d, 0
        if_vector 3, movi v\s6\().2d, 0
        if_vector 3, movi v\s7\().2d, 0
.endm

// Makes row `i` by joining the registers in pairs with `op`. x5 and x6 are the bias and its stride,
// and x7 and x8 are y and its.
.macro finish_eight i, op, t, s0, s1, s2, s3, s4, s5, s6, s7
  .if \i < ROWS
        load_row 0, 0, 0, 1, 2, 3
        \op v4.\t, v\s0\().\t, v\s1\().\t
        if_vector 1, \op v5.\t, v\s2\().\t, v\s3\().\t
        if_vector 2, \op v6.\t, v\s4\().\t, v\s5\().\t
        if_vector 3, \op v7.\t, v\s6\().\t, v\s7\().\t
        combine_row add, 4s, 4, 5, 6, 7, 0, 1, 2, 3
        store_row 0, 0, 4, 5, 6, 7, x7, x8
  .endif
.endm

#define FIRST 8, 9, 10, 11, 12, 13, 14, 15
#define SECOND 16, 17, 18, 19, 20, 21, 22, 23
#define THIRD 24, 25, 26, 27, 28, 29, 30, 31

.macro finish_by_eights rows
        ldp x5, x6, [x0, BIAS]
        ldp x7, x8, [x0, Y]
        \rows
        str x5, [x0, BIAS]
        str x7, [x0, Y]
.endm

// SMMLA multiplies 8 terms of two rows by 8 terms of two columns.

.macro i8mm_start
        clear_eight FIRST
  .if ROWS > 2
        clear_eight SECOND
  .endif
  .if ROWS > 4
        clear_eight THIRD
  .endif
.endm

.macro load_pair i, a, first, second
  .if \i < ROWS
        ldr d\a, [\first], 8
  .endif
  .if \i + 1 < ROWS
        ld1 {v\a\().d}[1], [\second], 8
  .endif
.endm

.macro i8mm_columns number, b, later, s0, s1, s2
        if_vector (\number+3)/2, ldr q\later, [x5, (\number + 3) * 16]
  .if \number / 2 < VECTORS
        smmla v\s0\().4s, v0.16b, v\b\().16b
    .if ROWS > 2
        smmla v\s1\().4s, v1.16b, v\b\().16b
    .endif
    .if ROWS > 4
        smmla v\s2\().4s, v2.16b, v\b\().16b
    .endif
  .endif
.endm

.macro i8mm_run
        mov x6, x4
4:      load_pair 0, 0, x9, x10
        load_pair 2, 1, x11, x12
        load_pair 4, 2, x13, x14
        ldr q4, [x5]
        ldr q5, [x5, 16]
        if_vector 1, ldr q6, [x5, 32]
        i8mm_columns 0, 4, 7, 8, 16, 24
        i8mm_columns 1, 5, 4, 9, 17, 25
        i8mm_columns 2, 6, 5, 10, 18, 26
        i8mm_columns 3, 7, 6, 11, 19, 27
        i8mm_columns 4, 4, 7, 12, 20, 28
        i8mm_columns 5, 5, 4, 13, 21, 29
        i8mm_columns 6, 6, 5, 14, 22, 30
        i8mm_columns 7, 7, 6, 15, 23, 31
        add x5, x5, 128
        subs x6, x6, 8
        b.ne 4b
.endm

.macro i8mm_rows
        finish_eight 0, zip1, 2d, FIRST
        finish_eight 1, zip2, 2d, FIRST
        finish_eight 2, zip1, 2d, SECOND
        finish_eight 3, zip2, 2d, SECOND
        finish_eight 4, zip1, 2d, THIRD
        finish_eight 5, zip2, 2d, THIRD
.endm
.macro i8mm_finish
        finish_by_eights i8mm_rows
.endm

// Without dot products, bytes multiply to 16 bits, and neighbouring products are added to 32-bit
// sums. `paired` first adds two products in 16 bits, which only -128 times -128 could overflow. A
// vector's products are added while those of the next are made, on the core's other pipe.

.macro widening_start
        clear_eight FIRST
  .if ROWS > 1
        clear_eight SECOND
  .endif
.endm

.macro products op, b, a0, a1, p0, p1, p2, p3
        \op v\p0\().8h, v\b\().8b, v\a0\().8b
        \op\()2 v\p1\().8h, v\b\().16b, v\a0\().16b
  .if ROWS > 1
        \op v\p2\().8h, v\b\().8b, v\a1\().8b
        \op\()2 v\p3\().8h, v\b\().16b, v\a1\().16b
  .endif
.endm

.macro make_products j, groups, b0, b1, p:vararg
  .if \j < VECTORS
        ldr q\b0, [x5, \j * 16]
    .if \groups == 2
        ldr q\b1, [x5, \j * 16 + 64]
    .endif
        products smull, \b0, 0, 1, \p
    .if \groups == 2
        products smlal, \b1, 2, 3, \p
    .endif
  .endif
.endm

.macro add_products j, s0, s1, s2, s3, p0, p1, p2, p3
  .if \j < VECTORS
        sadalp v\s0\().4s, v\p0\().8h
        sadalp v\s1\().4s, v\p1\().8h
    .if ROWS > 1
        sadalp v\s2\().4s, v\p2\().8h
        sadalp v\s3\().4s, v\p3\().8h
    .endif
  .endif
.endm

.macro load_groups a0, a1
        ld1r {v\a0\().4s}, [x9], 4
  .if ROWS > 1
        ld1r {v\a1\().4s}, [x10], 4
  .endif
.endm

.macro add_groups groups
        load_groups 0, 1
  .if \groups == 2
        load_groups 2, 3
  .endif
        make_products 0, \groups, 4, 5, 24, 25, 26, 27
        make_products 1, \groups, 6, 7, 28, 29, 30, 31
        add_products 0, 8, 9, 16, 17, 24, 25, 26, 27
        make_products 2, \groups, 4, 5, 24, 25, 26, 27
        add_products 1, 10, 11, 18, 19, 28, 29, 30, 31
        make_products 3, \groups, 6, 7, 28, 29, 30, 31
        add_products 2, 12, 13, 20, 21, 24, 25, 26, 27
        add_products 3, 14, 15, 22, 23, 28, 29, 30, 31
        add x5, x5, \groups * 64
.endm

.macro widening_run
        mov x6, x4
4:      add_groups 1
        subs x6, x6, 4
        b.ne 4b
.endm

.macro widening_rows
        finish_eight 0, addp, 4s, FIRST
        finish_eight 1, addp, 4s, SECOND
.endm
.macro widening_finish
        finish_by_eights widening_rows
.endm

.macro paired_start
        widening_start
.endm
.macro paired_run
        ands x6, x4, -8
        b.eq 5f
4:      add_groups 2
        subs x6, x6, 8
        b.ne 4b
        tbz x4, 2, 6f
5:      add_groups 1
6:
.endm
.macro paired_finish
        widening_finish
.endm

.macro kernel kind, rows, vectors
        .set ROWS, \rows
        .set VECTORS, \vectors
        .p2align 4
        .type gemm_\kind\()_\rows\()x\vectors, %function
gemm_\kind\()_\rows\()x\vectors:
        bti c
        stp d8, d9, [sp, -64]!
        stp d10, d11, [sp, 16]
        stp d12, d13, [sp, 32]
        stp d14, d15, [sp, 48]
        ldp x1, x2, [x0]
        ldp x3, x4, [x0, 16]
        ldp x15, x16, [x0, AHEAD]
1:      \kind\()_start
        ldp x7, x5, [x0, TAPS]
        cbnz x7, 10f
        each_row strided_row
        b 3f
10:     mov x8, x2
        add x2, x2, 8 * ROWS
2:      each_row listed_row
        add x8, x8, x3
3:      \kind\()_run
        subs x7, x7, 1
        b.gt 2b
        \kind\()_finish
        subs x1, x1, 1
        b.ne 1b
        str x2, [x0, 8]
        str x15, [x0, AHEAD]
        ldp d10, d11, [sp, 16]
        ldp d12, d13, [sp, 32]
        ldp d14, d15, [sp, 48]
        ldp d8, d9, [sp], 64
        ret
        .size gemm_\kind\()_\rows\()x\vectors, . - gemm_\kind\()_\rows\()x\vectors
.endm

// Assembles a kernel, and adds it to the table that is being made.
.macro entry kind, rows, vectors, most_rows
  .if \rows <= \most_rows
        .quad gemm_\kind\()_\rows\()x\vectors
        .pushsection .text
        kernel \kind, \rows, \vectors
        .popsection
  .else
        .quad 0
  .endif
.endm

// Defines `name`, a StripFunctions.
.macro table name, kind, most_rows
        .section .data.rel.ro, "aw"
        .p2align 3
        .global \name
        .hidden \name
\name:
  .irp r, 1, 2, 3, 4, 5, 6
        entry \kind, \r, 1, \most_rows
        entry \kind, \r, 2, \most_rows
        entry \kind, \r, 3, \most_rows
        entry \kind, \r, 4, \most_rows
  .endr
.endm

        .local zeros
        .comm zeros, 64, 16

        table kGemmF32, f32, 6
        table kGemmF16, f16, 6
        table kGemmDot, dot, 6
        table kGemmI8mm, i8mm, 6
        table kGemmPaired, paired, 2
        table kGemmWidening, widening, 2

// The stack is not executable, and the code allows branch target identification and pointer
// authentication. Without these notes the linker would turn those protections off for the program.
        .section .note.GNU-stack, "", %progbits
        .section .note.gnu.property, "a"
        .p2align 3
        .long 4, 16, 5
        .asciz "GNU"
        .long 0xc0000000, 4, 3, 0
