#include "pipeline/batch/survey/split.hpp"

#include <algorithm>
#include <cmath>

#include "pipeline/results/store/recorder.hpp"
#include "pipeline/results/tables/results.hpp"
#include "pipeline/search/plan/plan.hpp"
#include "pipeline/search/searcher.hpp"

namespace hd {
namespace {

/// The trackers of the channels forget with a time constant of 64 chunks.
constexpr double settling_chunks = 640;
/// Noise is measured over this many of the widest boxcars at most.
constexpr double noise_widths = 512;
/// Sifting looks this far, with room to spare, beyond the sweeps that can cross.
constexpr double sifting_before_s = 60;
constexpr double sifting_after_s = 30;
/// A part begins on a multiple of this, so that every window and grid lies as it does in the whole.
constexpr std::int64_t aligned_chunks = 256;
/// A part's own stretch is at least this many times its overlaps.
constexpr double least_overlaps = 2;

/// Passes a search on to its recorder, and keeps its latest summary.
class Tally final : public Journal {
public:
    Tally(Recorder& recorder, double tsamp) : recorder_(recorder), tsamp_(tsamp) {}

    void begin(const Extent& extent) override {
        samples_ = extent.samples;
        recorder_.begin(extent);
    }
    void add(Entry entry, const Summary& so_far) override {
        summary = so_far;
        recorder_.add(std::move(entry), so_far);
    }

    /// Whether all was read, and none of it could be searched.
    [[nodiscard]] bool is_blank() const {
        return std::llround(summary.seconds_read / tsamp_) == samples_ && summary.seconds_searched == 0;
    }

    Summary summary;

private:
    Recorder& recorder_;
    double tsamp_;
    std::int64_t samples_ = -1;
};

}  // namespace

std::vector<Part> split(const Header& header, const Settings& settings, std::int64_t wanted) {
    if (settings.start > 0 || settings.duration > 0) return {};
    const std::int64_t chunk = chunk_for(header.tsamp, header.samples, settings);
    const auto [low, high] = std::ranges::minmax(header.freq_mhz);
    const double sweeps_s = 2 * settings.dm_max * delay_per_dm(low, high) + 16 * settings.width_max;
    const double before_s = settling_chunks * static_cast<double>(chunk) * header.tsamp +
                            noise_widths * settings.width_max + sifting_before_s + sweeps_s;
    const double after_s = sifting_after_s + sweeps_s;
    const double most = std::floor(header.seconds() / (least_overlaps * (before_s + after_s)));
    const auto count = static_cast<std::int64_t>(std::min(static_cast<double>(wanted), most));
    if (count < 2) return {};

    const double grid_s = static_cast<double>(aligned_chunks * chunk) * header.tsamp;
    const auto boundary = [&](std::int64_t i) {
        return header.seconds() * static_cast<double>(i) / static_cast<double>(count);
    };
    std::vector<Part> parts(count);
    for (std::int64_t i = 0; i < count; ++i) {
        Part& part = parts[i];
        part.own_s = boundary(i);
        // Half a sample later, so that no rounding can name the sample before.
        if (i > 0) part.start = std::floor((part.own_s - before_s) / grid_s) * grid_s + header.tsamp / 2;
        if (i + 1 < count) part.duration = boundary(i + 1) + after_s - part.start;
    }
    return parts;
}

void search_part(const Provenance& provenance, const Slot& slot) {
    const auto source = open_observation(provenance.files, input_options(provenance.settings));
    Origin origin{.header = source->header(), .files = {}, .searched = provenance.settings};
    std::ranges::transform(provenance.files, std::back_inserter(origin.files), DataFile::at);
    Results results(slot, source->header(), provenance);
    Recorder recorder(results.folder().draft(store_name), std::move(origin));
    Tally tally(recorder, source->header().tsamp);
    try {
        tally.summary = Machine(provenance.settings).search(*source, results, &tally);
    } catch (const InputError&) {
        if (!tally.is_blank()) throw;
    }
    results.conclude(tally.summary);
    results.commit(recorder.finish(), true);
}

}  // namespace hd
