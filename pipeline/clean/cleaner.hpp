#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "pipeline/clean/common_mode.hpp"
#include "pipeline/clean/masks.hpp"
#include "pipeline/plan/plan.hpp"
#include "pipeline/search/cutter.hpp"
#include "pipeline/search/memory.hpp"

namespace hd {

/// Takes interference out of the conditioned rows, lag() samples behind the conditioner.
///
/// It looks at sums over groups of channels, in three passes, each on its own copy with the finds of those before
/// masked: bursts in a few channels, then undispersed impulses, then drift and hum. A strong burst would hide an
/// impulse, and either would bias the drift.
class Cleaner {
public:
    Cleaner(const Plan& plan, const Sizes& sizes, Arena& arena);

    [[nodiscard]] int lag() const { return lag_; }

    void start();
    /// Takes note of a piece that the conditioner has just written to `rows`.
    void add(const Ring& rows, const Masks& piece);
    /// Cleans `rows` as far as it can, which is at most a block further, and says what is masked there.
    Masks finish(const Ring& rows);

private:
    void find_bursts(std::int64_t end);
    void mask_bursts(std::vector<kernels::Burst>& bursts, std::int64_t end);
    void find_impulses(std::int64_t end);
    void follow_common_mode(std::int64_t end);
    void remove_common_mode(const Ring& rows, std::int64_t end);

    void subtract(const Ring& ring, std::int64_t first, std::vector<std::uint8_t> RowMask::* shares);
    void zero_holes(const Ring& ring, int level, int rows_per_group, std::int64_t first, std::int64_t end);
    [[nodiscard]] kernels::Scan scan(const Pyramid& pyramid, std::int64_t first, std::int64_t end) const;
    [[nodiscard]] const Chunk& chunk_at(std::int64_t sample) const {
        return chunks_[(sample - cleaned_) / plan_.chunk];
    }

    const Plan& plan_;
    kernels::Backend* backend_;
    bool active_;
    int behind_ = 0, ahead_ = 0;  ///< samples that the search for bursts reads on either side
    int lag_ = 0;
    int hum_level_ = 0;
    Pyramid groups_, without_bursts_, sixteenths_, without_impulses_;
    const float* delays_ = nullptr;
    std::int16_t* levels_ = nullptr;
    std::uint8_t* shares_ = nullptr;

    /// How far each step has come, from the first to the last.
    std::int64_t added_ = 0, levelled_ = 0, scanned_ = 0, copied_ = 0, judged_ = 0, followed_ = 0, cleaned_ = 0;
    std::deque<Chunk> chunks_;  ///< from cleaned_ on; levels are those taken off groups_ by the end of each
    std::array<float, 5> recent_levels_{};
    float level_before_ = 0;  ///< the level of the chunk before chunks_.front()
    std::vector<Hole> holes_;
    float burst_rate_ = 0;  ///< plain bursts in a chunk, of late
    std::vector<double> impulses_;
    std::optional<CommonMode> common_;
    std::vector<std::int16_t> host_levels_;
    Cutter cutter_;
};

}  // namespace hd
