// The folders of ops/, for the registry and the build. Each defines `Operators()` in the namespace
// tensord::ops::<folder>.
TENSORD_OPERATORS(arg)
TENSORD_OPERATORS(concat)
TENSORD_OPERATORS(conv)
TENSORD_OPERATORS(floor)
TENSORD_OPERATORS(gather)
TENSORD_OPERATORS(matmul)
TENSORD_OPERATORS(pad)
TENSORD_OPERATORS(range)
TENSORD_OPERATORS(reduce)
TENSORD_OPERATORS(reorg)
TENSORD_OPERATORS(reshape)
TENSORD_OPERATORS(view)
