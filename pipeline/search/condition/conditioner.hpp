#pragma once

#include <span>
#include <vector>

#include "hd/mask.hpp"
#include "pipeline/search/clean/masks.hpp"
#include "pipeline/search/condition/reader.hpp"
#include "pipeline/search/device/memory.hpp"
#include "pipeline/search/plan/plan.hpp"

namespace hd {

/// Reads spectra and writes them to a ring as rows of unit noise. kernels/condition.hpp has the arithmetic.
class Conditioner {
public:
    /// Chunks at the start from which the channels are learnt before any is searched; fewer with one_pass.
    static constexpr int first_window = 32;
    static constexpr int hasty_window = 9;

    Conditioner(const Plan& plan, const Sizes& sizes, int threads, Arena& arena);

    /// Learns the channels from the first chunks. `mask` is the user's, in order of first sample; it and the stretch
    /// must last until stop().
    void start(Stretch& stretch, std::span<const MaskedRegion> mask);
    void stop() { reader_.stop(); }

    /// Writes the next piece to `out`, and returns its chunks, with a hole wherever spectra are missing. Past the end
    /// of the data it writes up to `padding` zeros, which are all masked. `groups` begins at the same sample.
    Masks next(const Ring& out, const kernels::RowSums& groups, std::int64_t padding);

    /// Each channel's level as it was learnt at the start; NaN for one that was dead.
    [[nodiscard]] const std::vector<float>& bandpass() const { return bandpass_; }
    [[nodiscard]] std::int64_t host_bytes() const { return reader_.host_bytes(); }
    /// Seconds spent reading, or waiting for it, since start().
    [[nodiscard]] double reading_s() const { return reading_s_; }

private:
    kernels::Spectra read();
    void track(int chunks);
    void apply_user_mask(int chunks);
    void describe(const kernels::Spectra& spectra, Masks& masks);

    const Plan& plan_;
    kernels::Backend* backend_;
    int piece_;
    Reader reader_;
    kernels::ChunkTables tables_{};
    kernels::Tracker tracker_{};
    kernels::SliceMeans* means_;
    const int* row_of_;
    std::shared_ptr<const RowMask> nothing_;

    const Stretch* stretch_ = nullptr;
    std::span<const MaskedRegion> user_mask_;  ///< the regions that have not begun
    std::vector<MaskedRegion> user_active_;
    std::int64_t position_ = 0;
    int slot_ = 0;
    std::vector<std::uint8_t> valid_, last_valid_;
    std::shared_ptr<const RowMask> last_mask_;
    std::vector<float> bandpass_;
    double reading_s_ = 0;
};

}  // namespace hd
