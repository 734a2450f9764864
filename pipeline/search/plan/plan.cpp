#include "pipeline/search/plan/plan.hpp"

#include <tbb/parallel_for.h>

#include <algorithm>
#include <cmath>

#include "hd/error.hpp"
#include "kernels/significance.hpp"

namespace hd {
namespace {

/// The longest sweep, and the widest boxcar, in samples. Within these every offset fits an int.
constexpr double most_sweep_samples = 1 << 28;
constexpr double most_width_samples = 1 << 27;

/// A hit must reach this share of the threshold. The tree recovers some 83 % of a pulse's S/N, and noise moves its
/// value against the measured one by a further half sigma.
constexpr double trigger_share = 0.75;
/// Noise alone triggers too often below this, so a lower threshold is given less room.
constexpr double cheapest_trigger = 5;
/// Cleaning clips bright pulses, so no threshold raises the trigger above this.
constexpr double highest_trigger = 0.75 * kernels::broad_clip_sigmas;

/// s. The widest boxcar of the first scale. Its narrowest pulses wait some twenty times as long for their triggers.
constexpr double quick_width_s = 0.015;

void check_size(const Header& header, const Plan& plan) {
    const double sweep = plan.sweep(plan.dm_max);
    if (sweep / plan.tsamp > most_sweep_samples) {
        throw InputError(fmt::format(
            "{}: dm_max = {} sweeps {:.6g}-{:.6g} MHz in {:.3g} samples, and the limit is {:.3g}. "
            "Lower dm_max to {:.3g}.",
            header.file, plan.settings.dm_max, plan.band.freq_mhz.back(), plan.band.freq_mhz.front(),
            sweep / plan.tsamp, most_sweep_samples, 0.99 * most_sweep_samples * plan.tsamp / plan.sweep(1)));
    }
    if (plan.settings.width_max / plan.tsamp > most_width_samples) {
        throw InputError(
            fmt::format("{}: width_max = {} s is {:.3g} samples, and the limit is {:.3g}. Lower width_max to {:.3g}.",
                        header.file, plan.settings.width_max, plan.settings.width_max / plan.tsamp, most_width_samples,
                        0.99 * most_width_samples * plan.tsamp));
    }
}

}  // namespace

Limits::Limits(const Header& header, const Settings& settings)
    : removed_dm(header.removed_dm),
      dm_min(std::max(header.dm_left(settings.dm_min), 0.0)),
      dm_max(std::max(header.dm_left(settings.dm_max), 0.0)),
      coherent_dm(header.dm_left(coherent_dm_of(header, settings))),
      width_max(settings.width_max > 0 ? settings.width_max : std::min(usual_width, header.tsamp * most_width_samples)),
      slow_width_max(width_max) {
    const auto [low, high] = std::ranges::minmax(header.freq_mhz);
    sweep_per_dm = delay_per_dm(low, high);
    if (settings.width_max > 0) return;
    const double widest =
        std::min({slow_width, dm_max * sweep_per_dm / slow_sweep_widths, header.tsamp * most_width_samples});
    slow_width_max = std::max(width_max, widest);
}

int chunk_for(double tsamp, std::int64_t samples) {
    constexpr double least_chunk_s = 0.045;
    int chunk = 64;
    while (chunk * tsamp < least_chunk_s && chunk < 1 << 19 && samples >= std::int64_t{least_chunks} * chunk)
        chunk *= 2;
    return chunk;
}

Plan::Plan(const Header& header, Band searched, const Packing& packed, std::int64_t samples, Settings chosen)
    : Limits(header, chosen),
      settings(std::move(chosen)),
      packing(packed),
      channels(header.channels()),
      band(std::move(searched)),
      mean_smear(band.span(0, band.rows()).smear),
      tsamp(header.tsamp),
      chunk(chunk_for(tsamp, samples)),
      trigger(std::clamp(trigger_share * settings.threshold, std::min(0.85 * settings.threshold, cheapest_trigger),
                         highest_trigger)) {
    check_size(header, *this);
    const auto level_for = [&](double width) {
        int level = 0;
        while (kernels::widest_boxcar * std::ldexp(tsamp, level) < 0.75 * width) ++level;
        return level;
    };
    const int usual_top = level_for(width_max);
    levels.resize(level_for(slow_width_max) + 1);
    tbb::parallel_for(0, top() + 1, [&](int level) {
        const double sample_s = std::ldexp(tsamp, level);
        // The narrowest pulse that a level is the best for is half its boxcar.
        const double least_sweep_s = level > usual_top ? slow_sweep_widths * kernels::widest_boxcar * sample_s / 2 : 0;
        levels[level] = LevelPlan(band, {sample_s, dm_min, dm_max, coherent_dm, least_sweep_s,
                                         static_cast<int>(settings.bands), level == 0, level >= usual_top});
    });
    while (levels.back().trials.empty()) levels.pop_back();
    while (quick_levels_ <= top() && (boxcar_s(quick_levels_) <= quick_width_s || !uses(quick_levels_ - 1)))
        ++quick_levels_;
}

bool Plan::uses(int level) const {
    const auto end = levels.begin() + std::min(level + finer_levels, top()) + 1;
    return std::any_of(levels.begin() + level, end, [](const LevelPlan& tables) { return !tables.trials.empty(); });
}

int Plan::level_of(double width) const {
    return std::clamp(static_cast<int>(std::lround(std::log2(width / boxcar_s(0)))), 0, top());
}

GroupLimits Plan::group_limits(int scale) const {
    double overlap = band.delay.back();
    for (const Span& part : band.parts) overlap = std::min(overlap, band.edge(part.end) - band.edge(part.first));
    return {boxcar_s(top_of(scale)), dm_max, band.delay.back(), 0.999 * overlap};
}

Tolerances tolerances_of(const Settings& settings) {
    return {static_cast<float>(settings.group_time), static_cast<float>(settings.group_dm),
            static_cast<float>(settings.group_width)};
}

Sizes::Sizes(const Plan& plan, bool live, std::int64_t samples, bool on_gpu, int threads)
    : stream(live),
      gpu(on_gpu),
      longest(static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(samples)))) {
    const auto whole_chunks = [&](std::int64_t wanted) {
        return static_cast<int>(
            kernels::round_up<std::int64_t>(std::clamp<std::int64_t>(wanted, 1, longest), plan.chunk));
    };
    const std::int64_t spectrum_bytes = std::max<std::int64_t>(plan.packing.bytes(1, plan.channels), plan.channels);
    // Rows begin at different times, and a short block would waste more on that.
    const std::int64_t gpu_block_bytes = std::clamp<std::int64_t>(spectrum_bytes << 14, 128 << 20, 256 << 20);
    std::int64_t automatic = gpu ? std::min<std::int64_t>(gpu_block_bytes / spectrum_bytes, 1 << 18)
                                 : std::clamp((threads >= 8  ? 64 << 20
                                               : threads > 1 ? 16 << 20
                                                             : 32 << 20) /
                                                  plan.channels,
                                              4096, 1 << 15);
    // A stream catches up in longer blocks, which fill a GPU's batches. A beam with threads to spare has memory for
    // more.
    if (stream)
        automatic = std::min(automatic, std::int64_t{threads} * std::max(2 * plan.chunk, kernels::Batches::samples));
    in_flight = stream ? 1 : std::min(threads, 4);
    // Beyond a gigabyte, a larger block only costs memory.
    block =
        whole_chunks(plan.settings.block_samples > 0
                         ? std::min({plan.settings.block_samples, (1 << 30) / spectrum_bytes, std::int64_t{1} << 24})
                         : automatic);
    least_block = stream ? plan.chunk : block;
    // A CPU keeps a piece in its cache from reading to normalising.
    piece = gpu ? block : std::min(block, whole_chunks((std::int64_t{threads} << 20) / spectrum_bytes));
    while (block % piece != 0) piece -= plan.chunk;
    step = kernels::round_up(std::clamp(3 * plan.band.rows() / 4, 2048, 4096) * std::min(threads, 4), 256);
}

int Sizes::step_of(int level) const {
    const int whole =
        kernels::round_up((block >> level) + (stream ? 3 : 2) * kernels::vector_samples, kernels::vector_samples);
    return gpu ? whole : std::min(step, whole);
}

bool Sizes::move_to_host(const Plan& plan) {
    const bool by_channel = plan.packing.row_samples == 0 && plan.channels * plan.packing.bits % 8 == 0;
    if (!stream || !by_channel || host_levels > plan.top()) return false;
    ++host_levels;
    return true;
}

bool Sizes::shrink(const Plan& plan) {
    if (gpu && move_to_host(plan)) return true;
    if (block == plan.chunk && (gpu || step == 256)) return false;
    block = kernels::round_up(block / 2, plan.chunk);
    least_block = std::min(least_block, block);
    piece = gpu ? block : plan.chunk;
    step = kernels::round_up(step / 2, 256);
    return true;
}

}  // namespace hd
