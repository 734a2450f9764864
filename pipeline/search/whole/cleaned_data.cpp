#include "pipeline/search/whole/cleaned_data.hpp"

#include <tbb/parallel_for.h>

#include <algorithm>
#include <numbers>

#include "hd/error.hpp"
#include "kernels/cpu/loops.hpp"
#include "pipeline/search/clean/cleaner.hpp"
#include "pipeline/search/condition/conditioner.hpp"
#include "pipeline/search/device/choice.hpp"

namespace hd {
namespace {

/// A piece has about this many values, so that it stays in the cache.
constexpr int piece_values = 1 << 19;

/// A plan for one DM, with the levels that are made by halving; or only the finest if nothing is cleaned.
Plan plan_for_cleaning(const Stretch& stretch, std::span<const MaskedRegion> mask, Settings settings) {
    const Header& header = stretch.source->header();
    Band band(header, mask);
    const int top_samples = settings.clean && band.rows() > 1 ? chunk_for(header.tsamp, stretch.samples()) / 2 : 1;
    settings.dm_min = settings.dm_max = settings.coherent_dm = std::max(header.removed_dm, 0.0) + 2 * Limits::local_dm;
    settings.width_max = kernels::widest_boxcar * header.tsamp * top_samples;
    settings.bands = 1;
    return {header, std::move(band), stretch.source->packing(), stretch.samples(), std::move(settings)};
}

/// Gives each pair of `fine` the sum that `coarse` has for it, and keeps its difference. All have the same noise.
void refine(std::span<const float> coarse, std::span<float> fine) {
    for (std::size_t i = 0; i < coarse.size(); ++i) {
        const float mean = coarse[i] / std::numbers::sqrt2_v<float>;
        const float step = (fine[2 * i] - fine[2 * i + 1]) / 2;
        fine[2 * i] = mean + step;
        fine[2 * i + 1] = mean - step;
    }
}

/// The stages and their buffers. On an arena without a backend it serves only to count memory.
struct CleaningStages {
    struct Level {
        RowBuffer trigger;
        RowBufferOf<float> variances;
        std::int64_t done = 0;
    };

    CleaningStages(const Plan& plan, const Sizes& sizes, Arena memory)
        : arena(std::move(memory)),
          conditioner(plan, sizes, thread_count(plan.settings), arena),
          cleaner(plan, sizes, arena.backend(), arena) {
        // What a level has not yet cleaned: its first window, and afterwards its lag.
        const auto waiting = [&](int level) { return Cleaner::window(plan.levels[level].sample_s) + Cleaner::lag; };
        std::int64_t slowest = 0;
        for (int level = 0; level <= plan.top(); ++level)
            slowest = std::max(slowest, std::int64_t{waiting(level)} << level);
        const kernels::CoarseLayout layout = plan.band.layout();
        for (int level = 0; level <= plan.top(); ++level) {
            const std::int64_t block = ((sizes.block + plan.chunk) >> level) + 2 * kernels::vector_samples;
            const std::int64_t samples = block + (slowest >> level);
            const std::vector kept(layout.channels(), samples);
            pyramid.emplace_back(arena, layout, kept, kept);
            levels.push_back(
                {{arena, 2 * layout.channels(), samples}, {arena, kernels::most_parts, samples >> kernels::tile_bits}});
        }
    }

    Arena arena;
    Conditioner conditioner;
    Cleaner cleaner;
    Pyramid pyramid;
    std::vector<Level> levels;
};

}  // namespace

class CleanedData::State {
public:
    State(Stretch stretch, std::span<const MaskedRegion> mask, const Settings& settings)
        : stretch_(stretch),
          plan_(plan_for_cleaning(stretch, mask, settings)),
          sizes_(plan_, false, stretch.samples(), false, thread_count(settings)),
          stages_(plan_, sizes_, reserve()),
          top_samples_(std::int64_t{1} << plan_.top()),
          stride_(kernels::round_up<std::int64_t>(std::max(piece_values / plan_.band.rows(), 256), top_samples_)),
          given_(stretch.first / top_samples_ * top_samples_),
          values_(stride_ * plan_.band.rows()) {
        stages_.conditioner.start(stretch_, mask);
        stages_.cleaner.start(stretch_.first);
        for (int level = 0; level <= plan_.top(); ++level)
            stages_.levels[level].done = stages_.cleaner.reaches()[level].ready;
    }

    [[nodiscard]] const Band& band() const { return plan_.band; }

    Piece next() {
        if (given_ >= stretch_.end) return {};
        while (ready_ <= given_) clean_block();
        const std::int64_t first = std::exchange(given_, std::min(ready_, given_ + stride_));
        const auto samples = static_cast<std::size_t>(given_ - first);
        tbb::parallel_for(tbb::blocked_range(0, plan_.band.rows()), [&](const tbb::blocked_range<int>& rows) {
            std::vector<float> spare(samples / 2);
            std::vector<std::int16_t> counts(samples + kernels::vector_samples);
            for (int row = rows.begin(); row < rows.end(); ++row)
                join_levels(row, first, std::span(values_).subspan(row * stride_, samples), spare, counts);
        });
        const std::int64_t from = std::max(first, stretch_.first);
        return {&values_[from - first], static_cast<std::size_t>(stride_),
                static_cast<std::size_t>(std::min(given_, stretch_.end) - from)};
    }

private:
    Arena reserve() {
        const std::size_t bytes = CleaningStages(plan_, sizes_, Arena()).arena.used();
        if (bytes <= backend_->free_bytes()) return {*backend_, bytes};
        throw MemoryError(fmt::format("Too little memory: cleaning {} needs {:.2f} GiB. Free some, or use --no-clean.",
                                      stretch_.source->header().file, static_cast<double>(bytes) / (1 << 30)));
    }

    void clean_block() {
        auto& [arena, conditioner, cleaner, pyramid, levels] = stages_;
        Records records;
        const std::int64_t first = conditioner.position();
        const bool last = !conditioner.next(pyramid, records);
        halve_pyramid(*backend_, plan_, pyramid, first, conditioner.position(), last);
        cleaner.learn(pyramid, conditioner.position(), last, records.noise);
        std::vector<kernels::Cleaning> jobs;
        ready_ = conditioner.position();
        for (int number = 0; number <= plan_.top(); ++number) {
            CleaningStages::Level& level = levels[number];
            const std::int64_t from = std::exchange(level.done, cleaner.reaches()[number].ready);
            ready_ = std::min(ready_, (level.done << number) / top_samples_ * top_samples_);
            if (from == level.done) continue;
            kernels::Cleaning& job = jobs.emplace_back(cleaner.job(pyramid, number, from, level.done));
            job.trigger = level.trigger.from(from);
            job.variances = level.variances.from(from >> kernels::tile_bits);
        }
        backend_->clean(jobs);
    }

    /// From the coarsest level down, in `out` and `spare` by turns.
    void join_levels(int row, std::int64_t first, std::span<float> out, std::span<float> spare,
                     std::span<std::int16_t> counts) const {
        std::span<const float> coarse;
        for (int level = plan_.top(); level >= 0; --level) {
            const std::span<float> fine = (level % 2 == 0 ? out : spare).first(out.size() >> level);
            const std::int64_t start = (first >> level) & -kernels::tile_samples;
            const auto skipped = static_cast<int>((first >> level) - start);
            const int count = kernels::round_up(skipped + static_cast<int>(fine.size()), kernels::tile_samples);
            kernels::cpu::clean_row(stages_.pyramid[level].channels.from(start),
                                    stages_.levels[level].trigger.from(start), row, 0, count, counts.data());
            std::ranges::transform(counts.subspan(skipped, fine.size()), fine.begin(), [](std::int16_t value) {
                return static_cast<float>(value) / kernels::channel_sigma;
            });
            refine(coarse, fine);
            coarse = fine;
        }
    }

    Stretch stretch_;
    std::shared_ptr<kernels::Backend> backend_ = make_backend(Device::cpu());
    Plan plan_;
    Sizes sizes_;
    CleaningStages stages_;
    std::int64_t top_samples_;  ///< in one sample of the coarsest level
    std::int64_t stride_;
    std::int64_t given_, ready_ = 0;
    std::vector<float> values_;  ///< [row][sample]
};

CleanedData::CleanedData(Stretch stretch, std::span<const MaskedRegion> mask, const Settings& settings)
    : state_(std::make_unique<State>(stretch, mask, settings)) {}

CleanedData::~CleanedData() = default;

const Band& CleanedData::band() const { return state_->band(); }

CleanedData::Piece CleanedData::next() { return state_->next(); }

}  // namespace hd
