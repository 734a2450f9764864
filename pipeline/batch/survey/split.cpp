#include "pipeline/batch/survey/split.hpp"

#include <algorithm>
#include <cmath>

#include "pipeline/results/store/recorder.hpp"
#include "pipeline/results/tables/results.hpp"
#include "pipeline/search/device/choice.hpp"
#include "pipeline/search/plan/plan.hpp"

namespace hd {
namespace {

/// The trackers of the channels forget with a time constant of 64 chunks.
constexpr double settling_chunks = 640;
/// Noise is measured over this many of the widest boxcars at most.
constexpr double noise_widths = 512;
/// Sifting looks this far, with room to spare, beyond the sweeps that can cross.
constexpr double sifting_before_s = 60;
constexpr double sifting_after_s = 30;
/// A part's own stretch is at least this many times its overlaps.
constexpr double least_overlaps = 2;

}  // namespace

std::vector<Part> split(const Header& header, const Settings& settings, std::int64_t wanted) {
    if (settings.start > 0 || settings.duration > 0) return {};
    const Limits limits(header, settings);
    const double sweeps_s = 3 * limits.dm_max * limits.sweep_per_dm + 16 * limits.slow_width_max;
    const double before_s = settling_chunks * chunk_for(header.tsamp, header.samples) * header.tsamp +
                            noise_widths * limits.width_max + sifting_before_s + sweeps_s;
    const double after_s = sifting_after_s + sweeps_s;
    const double most = std::floor(header.seconds() / (least_overlaps * (before_s + after_s)));
    const auto count = static_cast<std::int64_t>(std::min(static_cast<double>(wanted), most));
    if (count < 2) return {};

    const auto boundary = [&](std::int64_t i) {
        return header.seconds() * static_cast<double>(i) / static_cast<double>(count);
    };
    std::vector<Part> parts(count);
    for (std::int64_t i = 0; i < count; ++i) {
        Part& part = parts[i];
        part.own_s = boundary(i);
        if (i > 0) part.start = part.own_s - before_s;
        if (i + 1 < count) part.duration = boundary(i + 1) + after_s - part.start;
    }
    return parts;
}

void search_part(const Provenance& provenance, const Slot& slot) {
    const auto source = open_observation(provenance.files, input_options(provenance.settings));
    Origin origin{.header = source->header(), .files = {}, .searched = provenance.settings};
    std::ranges::transform(provenance.files, std::back_inserter(origin.files), DataFile::at);
    Results results(slot, source->header(), provenance);
    Recorder recorder(results.folder().draft(store_name), std::move(origin), results);
    Summary summary;
    try {
        summary = Searcher(provenance.settings).search(*source, recorder);
    } catch (const NothingSearched&) {
        summary = recorder.so_far();
    }
    results.conclude(std::move(summary));
    results.commit(recorder.finish(), true);
}

}  // namespace hd
