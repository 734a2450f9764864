#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "pipeline/search/clean/common_mode.hpp"
#include "pipeline/search/clean/masks.hpp"
#include "pipeline/search/clean/sweeper.hpp"
#include "pipeline/search/device/cutter.hpp"
#include "pipeline/search/device/memory.hpp"
#include "pipeline/search/plan/plan.hpp"

namespace hd {

/// Takes interference out of the conditioned rows, lag() samples behind the conditioner.
///
/// It sweeps the sums over groups of channels twice, since one event can hide another or vouch for it, and the second
/// sweep sees them with the first one's finds masked. Then it follows drift and hum, which any of them would bias.
/// With one_pass it sweeps once, for shorter events, follows hum from its past, and foresees drift in the unswept sums.
class Cleaner {
public:
    Cleaner(const Plan& plan, const Sizes& sizes, Arena& arena);

    [[nodiscard]] int lag() const { return lag_; }

    void start();
    /// The sums that it wants of the next piece.
    [[nodiscard]] kernels::RowSums groups() const;
    /// Takes note of a piece that the conditioner has just written.
    void add(const Masks& piece);
    /// Cleans `rows` as far as it can, which is at most a block further, and says what is masked there.
    Masks finish(const Ring& rows);

private:
    void level_groups();
    void mask_unsettled(std::int64_t end);
    void follow_common_mode(std::int64_t end);
    void remove_common_mode(const Ring& rows, std::int64_t end);

    void subtract(const Ring& ring, std::int64_t first, std::vector<std::uint8_t> RowMask::* shares);
    [[nodiscard]] const Chunk& chunk_at(std::int64_t sample) const {
        return chunks_[(sample - cleaned_) / plan_.chunk];
    }

    const Plan& plan_;
    kernels::Backend* backend_;
    int lag_ = 0;
    int hum_level_ = 0;
    int common_ahead_ = 0;           ///< chunks
    std::vector<Sweeper> sweepers_;  ///< none if cleaning is off
    Pyramid cleared_;                ///< the sums with all holes in them, from hum_level_ up to whole chunks
    std::int16_t* levels_ = nullptr;
    std::uint8_t* shares_ = nullptr;

    /// How far each step has come, from the first to the last.
    std::int64_t added_ = 0, levelled_ = 0, passed_on_ = 0, followed_ = 0, cleaned_ = 0;
    std::deque<Chunk> chunks_;  ///< from cleaned_ on; levels are those taken off the sums by the end of each
    std::array<float, 5> recent_levels_{};
    float level_before_ = 0;  ///< the level of the chunk before chunks_.front()
    Finds finds_;
    bool unsettled_ = false;  ///< whether the chunk before cleaned_ was
    std::optional<CommonMode> common_;
    std::vector<std::int16_t> host_levels_;
    Cutter cutter_;
};

}  // namespace hd
