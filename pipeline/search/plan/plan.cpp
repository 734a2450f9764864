#include "pipeline/search/plan/plan.hpp"

#include <tbb/parallel_for.h>

#include <algorithm>
#include <cmath>
#include <format>

#include "hd/error.hpp"

namespace hd {
namespace {

/// The longest sweep, and the widest boxcar, in samples. Within these every offset fits an int.
constexpr double most_sweep_samples = 1 << 28;
constexpr double most_width_samples = 1 << 21;

/// A hit must reach this share of the threshold. The tree recovers some 83 % of a pulse's S/N, and noise moves its
/// value against the measured one by a further half sigma.
constexpr double trigger_share = 0.75;
/// Noise alone triggers too often below this, so a lower threshold is given less room.
constexpr double cheapest_trigger = 5;

void check_size(const Header& header, const Plan& plan) {
    const double sweep = plan.sweep(plan.settings.dm_max);
    if (sweep / plan.tsamp > most_sweep_samples) {
        throw InputError(std::format(
            "{}: dm_max = {} sweeps {:.6g}-{:.6g} MHz in {:.3g} samples, and the limit is {:.3g}. "
            "Lower dm_max to {:.3g}.",
            header.file, plan.settings.dm_max, plan.band.freq_mhz.back(), plan.band.freq_mhz.front(),
            sweep / plan.tsamp, most_sweep_samples, 0.99 * most_sweep_samples * plan.tsamp / plan.sweep(1)));
    }
    if (plan.settings.width_max / plan.tsamp > most_width_samples) {
        throw InputError(
            std::format("{}: width_max = {} s is {:.3g} samples, and the limit is {:.3g}. Lower width_max to {:.3g}.",
                        header.file, plan.settings.width_max, plan.settings.width_max / plan.tsamp, most_width_samples,
                        0.99 * most_width_samples * plan.tsamp));
    }
}

}  // namespace

int chunk_for(double tsamp, std::int64_t samples, const Settings& settings) {
    // The widest pulse must not outlast the nine chunks that the trackers' medians ignore.
    const double seconds = std::max(0.045, 0.18 * settings.width_max);
    int chunk = 64;
    while (chunk * tsamp < seconds && chunk < 1 << 19 && samples >= std::int64_t{least_chunks} * chunk) chunk *= 2;
    return chunk;
}

Plan::Plan(const Header& header, Band searched, const Packing& packed, std::int64_t samples, Settings chosen)
    : settings(std::move(chosen)),
      packing(packed),
      channels(header.channels()),
      band(std::move(searched)),
      mean_smear(band.span(0, band.rows()).smear),
      tsamp(header.tsamp),
      chunk(chunk_for(tsamp, samples, settings)),
      trigger(std::max(trigger_share * settings.threshold, std::min(0.85 * settings.threshold, cheapest_trigger))) {
    check_size(header, *this);
    int count = 1;
    while (kernels::widest_boxcar * std::ldexp(tsamp, count - 1) < 0.75 * settings.width_max) ++count;
    levels.resize(count);
    tbb::parallel_for(0, count, [&](int level) {
        levels[level] = LevelPlan(band, {std::ldexp(tsamp, level), settings.dm_min, settings.dm_max,
                                         static_cast<int>(settings.bands), level == 0, level == count - 1});
    });
}

Tolerances Plan::tolerances() const {
    return {static_cast<float>(settings.group_time), static_cast<float>(settings.group_dm),
            static_cast<float>(settings.group_width)};
}

GroupLimits Plan::group_limits() const {
    double overlap = band.delay.back();
    for (const Span& part : band.parts) overlap = std::min(overlap, band.edge(part.end) - band.edge(part.first));
    return {kernels::widest_boxcar * levels.back().sample_s, settings.dm_max, band.delay.back(), 0.999 * overlap};
}

Sizes::Sizes(const Plan& plan, Duty purpose, std::int64_t samples, bool on_gpu, int threads)
    : duty(purpose),
      gpu(on_gpu),
      longest(static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(samples)))) {
    const auto whole_chunks = [&](std::int64_t wanted) {
        return static_cast<int>(
            kernels::round_up<std::int64_t>(std::clamp<std::int64_t>(wanted, 1, longest), plan.chunk));
    };
    const std::int64_t spectrum_bytes = std::max<std::int64_t>(plan.packing.bytes(1, plan.channels), plan.channels);
    std::int64_t automatic = gpu ? std::min<std::int64_t>((128 << 20) / spectrum_bytes, 1 << 18)
                                 : std::clamp((threads >= 8  ? 64 << 20
                                               : threads > 1 ? 16 << 20
                                                             : 32 << 20) /
                                                  plan.channels,
                                              4096, 1 << 15);
    if (duty != Duty::file) {
        const double seconds = plan.settings.one_pass ? alert_block_s : stream_block_s;
        automatic = std::min(automatic, static_cast<std::int64_t>(seconds / plan.tsamp) / plan.chunk * plan.chunk);
    }
    // Beyond a gigabyte, a larger block only costs memory.
    block =
        whole_chunks(plan.settings.block_samples > 0
                         ? std::min({plan.settings.block_samples, (1 << 30) / spectrum_bytes, std::int64_t{1} << 24})
                         : automatic);
    // A CPU keeps a piece in its cache from reading to normalising.
    piece = gpu ? block : std::min(block, whole_chunks((std::int64_t{threads} << 20) / spectrum_bytes));
    while (block % piece != 0) piece -= plan.chunk;
    step = gpu ? std::clamp(kernels::round_up((48 << 20) / plan.band.rows(), 256), 4096, 1 << 18)
               : std::clamp(3 * plan.band.rows() / 4, 2048, 4096) * std::min(threads, 4);
    if (duty != Duty::file) step = std::min(step, 1280);  // a GPU holds as many beams as its memory does
    step = kernels::round_up(step, 256);
}

bool Sizes::shrink(const Plan& plan) {
    if (block == plan.chunk && step == 256) return false;
    block = kernels::round_up(block / 2, plan.chunk);
    piece = gpu ? block : plan.chunk;
    step = kernels::round_up(step / 2, 256);
    return true;
}

}  // namespace hd
