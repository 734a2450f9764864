#pragma once

/// Has the assembler put the bytes of the file at `path`, a string literal, into the program, and defines the function
/// `std::string_view name()` that gives them. The build must be told that the source depends on that file.
#define HODR_EMBED(name, path)                                                                       \
    asm(".pushsection .rodata\n.balign 16\nhodr_" #name "_first:\n.incbin \"" path "\"\nhodr_" #name \
        "_end:\n.popsection");                                                                       \
    extern "C" [[gnu::visibility("hidden")]] const char hodr_##name##_first[], hodr_##name##_end[];  \
    std::string_view name() { return {hodr_##name##_first, hodr_##name##_end}; }
