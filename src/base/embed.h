// Files as part of the binary.
#ifndef HR_BASE_EMBED_H
#define HR_BASE_EMBED_H

// Defines `const char symbol[]` as the file's bytes, and `symbol_end` as the NUL that follows them.
#define HR_EMBED(symbol, path)                                                                     \
    __asm__(".pushsection .rodata\n"                                                               \
            ".globl " #symbol ", " #symbol "_end\n"                                                \
            ".hidden " #symbol ", " #symbol "_end\n" #symbol ":\n"                                 \
            ".incbin \"" path "\"\n" #symbol "_end:\n"                                             \
            ".byte 0\n"                                                                            \
            ".popsection");                                                                        \
    extern const char(symbol)[], symbol##_end[]

#endif
