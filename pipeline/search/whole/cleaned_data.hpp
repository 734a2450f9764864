#pragma once

#include <memory>
#include <span>

#include "hd/settings.hpp"
#include "pipeline/search/condition/stretch.hpp"
#include "pipeline/search/plan/band.hpp"

namespace hd {

/// Reads a file from end to end as the search conditions and cleans it, on the CPU.
///
/// The search cleans each level of its pyramid for pulses of that level's width, and takes anything wider for a
/// baseline. Here each octave of time comes from the level that is cleaned for it, so pulses of all widths are kept.
class CleanedData {
public:
    /// Some samples of every row of the band, in units of the noise; 0 where they are masked.
    struct Piece {
        const float* values = nullptr;
        std::size_t stride = 0, samples = 0;

        [[nodiscard]] std::span<const float> row(std::size_t number) const {
            return {values + number * stride, samples};
        }
    };

    /// Of the settings, `clean`, `threads` and `block_samples` count. `mask` is the user's; it and the source must
    /// outlive this.
    CleanedData(Stretch stretch, std::span<const MaskedRegion> mask, const Settings& settings);
    ~CleanedData();

    [[nodiscard]] const Band& band() const;

    /// The samples that follow the last, valid until the next call. None at the end.
    Piece next();

private:
    class State;
    std::unique_ptr<State> state_;
};

}  // namespace hd
