#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "hd/mask.hpp"
#include "kernels/condition.hpp"

namespace hd {

/// Turns what the conditioner left out, chunk by chunk, into rectangles that do not show where the blocks ended.
class MaskRecorder {
public:
    /// Nothing before `first` is recorded.
    MaskRecorder(int channels, int chunk, std::int64_t first);

    /// Takes the chunk that begins at `start`, and appends the regions that have ended. `missing` has a flag for each
    /// of its spectra. `blanks` is read only for channels whose state is in_part.
    void add(std::int64_t start, std::span<const std::uint8_t> states, const kernels::Blank* blanks,
             std::span<const std::uint8_t> missing, std::vector<MaskedRegion>& regions);

    /// The regions that have not ended, cut off where the spectra so far do.
    [[nodiscard]] std::vector<MaskedRegion> open() const;

private:
    static constexpr std::int64_t none = -1;

    void append(MaskedRegion region, std::vector<MaskedRegion>& regions) const;

    int chunk_;
    std::int64_t first_, end_;
    std::vector<std::uint8_t> states_;  ///< of the last chunk
    std::vector<std::int64_t> since_;   ///< [channel]: where its open region began
    std::int64_t missing_since_ = none;
};

}  // namespace hd
