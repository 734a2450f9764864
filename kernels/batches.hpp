// How a GPU works through the sums of a stage of the tree, or of the matched filter. Neighbouring sums read mostly the
// same stretches of the same rows. So they are taken in batches: a block of threads copies a batch's windows to its
// shared memory, once, and makes every sum from there.
#pragma once

#include <array>
#include <cstdint>

namespace hd::kernels {

inline constexpr int most_terms = 8;

struct Batches {
    /// A block makes this many samples of each sum. A word of its memory holds one from each half of them.
    static constexpr int samples = 512;
    static constexpr int words = samples / 2;
    static constexpr int window_words = words + 64;
    static constexpr int most_windows = 28;
    static constexpr int most_sums = 256;

    /// `offset` is from the block's first sample. It and `words` are multiples of 8.
    struct Window {
        int row, offset, words;
    };
    struct alignas(16) Sum {
        std::array<std::uint16_t, most_terms> at;  ///< the word that has each term's first sample
        int index;                                 ///< the row or the trial
        int lead, extra;                           ///< as in SumRow
        std::int16_t terms, gain;
    };
    /// Its sums are made from `lead` samples before a stretch until `tail` before the stretch's end.
    struct Batch {
        int first_window, windows;
        int first_sum, sums;
        int lead, tail;
    };

    const Batch* batches = nullptr;
    const Window* windows = nullptr;
    const Sum* sums = nullptr;
    int count = 0;
};

}  // namespace hd::kernels
