#pragma once

#include <optional>
#include <span>
#include <vector>

#include "hd/records.hpp"
#include "pipeline/search/condition/chunk_history.hpp"
#include "pipeline/search/condition/mask_recorder.hpp"
#include "pipeline/search/condition/reader.hpp"

namespace hd {

/// Reads spectra and writes them as rows of unit noise, to the finest level of the pyramid and to its slow levels.
/// kernels/condition.hpp has the arithmetic.
class Conditioner {
public:
    /// Chunks at the start from which the channels are learnt before any is searched.
    static constexpr int first_chunks = 16;

    Conditioner(const Plan& plan, const Sizes& sizes, int threads, Arena& arena);

    /// Learns the channels from the first chunks. `mask` is the user's, in order of first sample; it and the stretch
    /// must last until stop(), and so must any `history` that it is to keep up.
    void start(Stretch& stretch, std::span<const MaskedRegion> mask, ChunkHistory* history = nullptr);
    void stop() { reader_.stop(); }

    /// Writes a further block, and sets the masks and the end of `records`. Returns false once the data have ended.
    bool next(const Pyramid& pyramid, Records& records);

    /// The end of what has been written; whole chunks.
    [[nodiscard]] std::int64_t position() const { return position_; }
    /// Each channel's level as it was learnt at the start; NaN for one that was dead.
    [[nodiscard]] const std::vector<float>& bandpass() const { return bandpass_; }
    [[nodiscard]] std::int64_t host_bytes() const { return reader_.host_bytes(); }
    /// Seconds spent reading, or waiting for it, since start().
    [[nodiscard]] double reading_s() const { return reading_s_; }

private:
    kernels::Spectra read(std::int64_t first, std::int64_t end);
    void track(int chunks);
    void apply_user_mask(int chunks);
    void build_slow_levels(const Pyramid& pyramid, int chunks, bool last);
    void record_chunks(const kernels::Spectra& spectra, std::vector<MaskedRegion>& regions);

    const Plan& plan_;
    kernels::Backend* backend_;
    int block_, least_block_;
    Reader reader_;
    kernels::ChunkTables tables_{};
    kernels::Tracker tracker_{};
    kernels::SlowLevels slow_{};

    Stretch* stretch_ = nullptr;
    ChunkHistory* history_ = nullptr;
    std::span<const MaskedRegion> user_mask_;  ///< the regions that have not begun
    std::vector<MaskedRegion> user_active_;
    std::optional<MaskRecorder> recorder_;
    std::int64_t position_ = 0;
    int slot_ = 0;
    std::vector<std::uint8_t> states_;
    std::vector<float> bandpass_;
    double reading_s_ = 0;
};

}  // namespace hd
