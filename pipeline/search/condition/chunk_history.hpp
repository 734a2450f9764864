#pragma once

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "pipeline/search/device/memory.hpp"
#include "pipeline/search/plan/plan.hpp"

namespace hd {

/// How the latest chunks were conditioned. With the spectra as they came, it gives their counts again, exactly.
class ChunkHistory {
public:
    /// It serves the last `samples` spectra. `arena` is the host's.
    ChunkHistory(const Plan& plan, std::int64_t samples, Arena& arena);

    /// `bandpass` is the level of each channel before the chunk of sample `first`.
    void start(std::int64_t first, std::span<const float> bandpass);

    /// Asks for the tables of the next `chunks`. They are here after the backend's next wait.
    void download_later(kernels::Backend& backend, const kernels::ChunkTables& tables, int chunks);
    /// Completes the next of those. The arguments are as in MaskRecorder::add.
    void add(std::span<const std::uint8_t> states, const kernels::Blank* blanks, std::span<const std::uint8_t> missing);

    /// Writes the counts of samples [first, end), which are whole strips, in the kernels::cpu::column_channels from
    /// `first_channel`, or the rest. Channel first_channel + c goes to out + c * stride.
    void restore(const Source& source, std::int64_t first, std::int64_t end, int first_channel, std::int16_t* out,
                 std::ptrdiff_t stride) const;

private:
    [[nodiscard]] std::int64_t slot_of(std::int64_t chunk) const { return (chunk + slots_) % slots_; }

    const Plan& plan_;
    std::int64_t slots_;
    float *levels_, *scales_;  ///< [slot][channel]
    std::uint8_t* missing_;    ///< [slot][sample]
    /// [slot]: the few channels that have one, in order.
    std::vector<std::vector<std::pair<int, kernels::Blank>>> blanks_;
    std::int64_t first_ = 0, end_ = 0;  ///< the spectra that have been added
};

}  // namespace hd
