#include "pipeline/search/measure/lengths.hpp"

#include <algorithm>

#include "pipeline/search/dedisperse/dedisperser.hpp"
#include "pipeline/search/group/grouping.hpp"
#include "pipeline/search/group/triage.hpp"
#include "pipeline/search/measure/measurer.hpp"

namespace hd {
namespace {

/// The work of making a level again doubles with each. Beyond these, a copy also takes less memory than the further
/// spectra that its pictures would span.
constexpr int most_remade_levels = 5;
static_assert(1 << most_remade_levels <= kernels::vector_samples,
              "rows are remade from a vector's start, which must be an even sample in every level");

double window_s(const Plan& plan, int level) {
    return Cleaner::window(plan.levels[level].sample_s) * plan.levels[level].sample_s;
}

}  // namespace

double Lengths::wait_s(int level) const {
    const int scale = plan_.scale_of(std::min(level, plan_.top()));
    double searching = 0;
    for (int finer = 0; finer <= plan_.top_of(scale); ++finer)
        searching = std::max(searching, Dedisperser::lag(plan_, finer));
    const double grouping = Grouping(plan_, Device::cpu()).lag(scale);
    return searching + std::max(grouping, Measurer::ahead(plan_.boxcar_s(plan_.top_of(scale)))) + Triage::window_s;
}

std::int64_t Lengths::with_blocks(int level, std::int64_t samples) const {
    const std::int64_t whole = ((sizes_.longest + 2L * plan_.chunk) >> level) + margin;
    return std::min(samples + (std::int64_t{sizes_.in_flight} * sizes_.block >> level), whole);
}

std::vector<std::int64_t> Lengths::measured(int level) const {
    const int coarsest = plan_.top_of(plan_.scale_of(std::min(level + Plan::finer_levels, plan_.top())));
    double first_s = 0;  // nothing is measured until the first windows have come
    for (int other = 0; other <= coarsest; ++other) first_s = std::max(first_s, window_s(plan_, other));
    const auto samples_of = [&](double seconds) {
        return static_cast<std::int64_t>(seconds / plan_.levels[level].sample_s) + 2;
    };
    const std::int64_t waiting = samples_of(wait_s(coarsest));
    const Measurer::History history = Measurer::history(plan_, level);
    std::vector<std::int64_t> samples;
    for (const Span& channel : plan_.band.coarse) {
        const std::int64_t read = history.at(plan_.band.delay[channel.first]) + waiting;
        samples.push_back(with_blocks(level, std::max(read, samples_of(first_s))) + margin);
    }
    return samples;
}

std::int64_t Lengths::cleaned(int level) const {
    return with_blocks(level, plan_.uses(level) ? Cleaner::window(plan_.levels[level].sample_s) : 0);
}

std::vector<std::int64_t> Lengths::searched(int level) const {
    const std::span lags(plan_.levels[level].channel_lags);
    std::vector<std::int64_t> samples;
    for (const Span& channel : plan_.band.coarse) {
        const int lag = std::ranges::max(lags.subspan(channel.first, channel.size()));
        samples.push_back(std::max(with_blocks(level, lag), cleaned(level)));
    }
    return samples;
}

bool Lengths::is_remade(int level) const {
    return level < std::min({host_levels(), most_remade_levels, plan_.fast_levels()});
}

std::int64_t Lengths::remade() const {
    std::int64_t spectra = 0;
    for (int level = 0; is_remade(level); ++level) {
        if (plan_.uses(level)) spectra = std::max(spectra, measured(level).front() << level);
    }
    return spectra;
}

std::int64_t Lengths::source() const {
    const int level = Measurer::source_level(plan_);
    if (level < 0) return remade();
    const double seconds = plan_.sweep(plan_.dm_max) + wait_s(level) + 2 * window_s(plan_, level);
    const auto unsmeared = static_cast<std::int64_t>(seconds / plan_.tsamp) + (std::int64_t{noise_bins + 2} << level);
    return std::max(unsmeared + sizes_.block, remade());
}

}  // namespace hd
