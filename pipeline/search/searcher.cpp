#include "pipeline/search/searcher.hpp"

#include <spdlog/spdlog.h>

#include <cmath>
#include <optional>

#include "hd/error.hpp"
#include "pipeline/base/time/stopwatch.hpp"
#include "pipeline/search/fork.hpp"
#include "pipeline/search/herald.hpp"
#include "pipeline/search/plan/loss.hpp"
#include "pipeline/search/rig.hpp"

namespace hd {
namespace {

constexpr std::int64_t least_samples = 16;

void check_length(const Header& header, std::int64_t samples) {
    if (samples >= least_samples) return;
    throw InputError(
        fmt::format("{}: {} spectra are too few to search. Give it at least {}.", header.file, samples, least_samples));
}

Stretch choose_stretch(const Header& header, const Settings& settings, const Source* source) {
    const auto sample = [&](double seconds) {
        return static_cast<std::int64_t>(std::min(seconds / header.tsamp + 1e-6, static_cast<double>(header.samples)));
    };
    if (sample(settings.start) >= header.samples) {
        throw InputError(fmt::format("{}: start = {} s, but it holds only {:.6g} s. Start earlier.", header.file,
                                     settings.start, header.seconds()));
    }
    const std::int64_t first = sample(settings.start) / 8 * 8;
    const std::int64_t end = settings.duration > 0 ? sample(settings.start + settings.duration) : header.samples;
    check_length(header, end - first);
    return {source, first, end - first};
}

Duty duty_of(const Header& header) { return header.samples == endless ? Duty::stream : Duty::file; }

/// Those of the pass that serves only a stream's alerts. Its witnesses need sub-bands.
Settings for_alerts(Settings settings) {
    settings.one_pass = true;
    settings.width_max = std::min(settings.width_max, Plan::alert_width);
    settings.bands = std::max<std::int64_t>(settings.bands, 4);
    return settings;
}

Summary search_with(Rig& rig, Duty duty, const Source& source, std::span<const MaskedRegion> mask, Sink& sink,
                    Journal* journal) {
    const Header& header = source.header();
    const Settings& settings = rig.settings();
    double prepare_s = 0;
    double wall_s = 0;
    Summary summary = rig.execute([&] {
        const Stopwatch whole(wall_s);
        Stretch stretch = choose_stretch(header, settings, &source);
        const auto prepare = [&] {
            const Stopwatch stopwatch(prepare_s);
            rig.prepare(stretch, mask, duty);
        };
        prepare();
        if (duty != Duty::file) {
            // A stream that proves very short is planned as such a file would be.
            source.release(stretch.first);
            stretch.await(std::int64_t{least_chunks / 2} * rig.plan().chunk);
            check_length(header, stretch.samples);
            prepare();
        }
        const double seconds = static_cast<double>(stretch.samples) * header.tsamp;
        if (rig.plan().sweep(settings.dm_max) > seconds && duty != Duty::alerts) {
            spdlog::info(
                "{}: {:.3g} s hold a whole sweep only up to DM {:.4g}; above that, only part of the band is seen.",
                header.file, seconds, seconds / rig.plan().sweep(1));
        }
        if (journal != nullptr) {
            journal->begin({stretch.first, stretch.samples, rig.plan().trigger, {mask.begin(), mask.end()}});
        }
        return rig.engine().search(stretch, mask, rig.device(), sink, journal);
    });

    summary.wall_s = wall_s;
    summary.stage_s.insert(summary.stage_s.begin(), {"prepare", prepare_s});
    return summary;
}

}  // namespace

void with_threads(const Settings& settings, const std::function<void()>& work) {
    tbb::task_arena(thread_count(settings)).execute(work);
}

std::int64_t stream_window(const Header& header, const Settings& settings) {
    const std::int64_t chunk = chunk_for(header.tsamp, endless, settings);
    const auto block =
        std::max(settings.block_samples, static_cast<std::int64_t>(Sizes::stream_block_s / header.tsamp));
    return (Conditioner::first_window + 1) * chunk + block;
}

struct Machine::State {
    explicit State(Settings settings)
        : chooser(settings), alerts(for_alerts(settings), chooser), main(std::move(settings), chooser) {}

    Chooser chooser;
    Rig alerts, main;
};

Machine::Machine(Settings settings) {
    validate(settings);
    state_ = std::make_unique<State>(std::move(settings));
}

Machine::~Machine() = default;

Summary Machine::search(const Source& source, Sink& sink, Journal* journal) {
    Rig& rig = state_->main;
    const Header& header = source.header();
    const std::vector<MaskedRegion> mask = user_mask(header, rig.settings().zap, rig.settings().mask);
    Summary summary;
    Herald herald(sink, std::ranges::max(header.freq_mhz));
    const auto main = [&](const Source& stream) {
        summary = search_with(rig, Duty::stream, stream, mask, herald, journal);
    };
    if (duty_of(header) == Duty::file) {
        summary = search_with(rig, Duty::file, source, mask, sink, journal);
    } else if (rig.settings().one_pass) {
        main(source);
    } else {
        // What cannot fit fails here, before the other pass can be waiting for data.
        const Stretch stretch = choose_stretch(header, rig.settings(), &source);
        rig.execute([&] { rig.prepare(stretch, mask, Duty::stream); });
        state_->alerts.execute([&] { state_->alerts.prepare(stretch, mask, Duty::alerts); });
        fork_stream(source, main, [&](const Source& stream) {
            search_with(state_->alerts, Duty::alerts, stream, mask, herald, nullptr);
        });
    }
    if (summary.seconds_searched == 0) {
        throw InputError(
            fmt::format("{}: every channel is masked, constant or not a number throughout, so nothing was "
                        "searched. Check the file with hodr info, and any --mask.",
                        header.file));
    }
    return summary;
}

std::string Machine::measure(const Source& source, const Extent& extent, std::vector<Group> groups,
                             const Measured& take) {
    Rig& rig = state_->main;
    rig.execute([&] {
        const Stretch stretch{&source, extent.first_sample, extent.samples};
        rig.prepare(stretch, extent.user_mask, Duty::file);
        rig.engine().measure(stretch, extent.user_mask, std::move(groups), take);
    });
    return describe(rig.device());
}

Searcher::Searcher(Settings settings) : machine_(std::make_unique<Machine>(std::move(settings))) {}

Searcher::~Searcher() = default;

Summary Searcher::search(const Source& source, Sink& sink) { return machine_->search(source, sink, nullptr); }

Forecast forecast(const Header& header, const Packing& packing, const Settings& settings) {
    validate(settings);
    const std::int64_t samples = choose_stretch(header, settings, nullptr).samples;
    const Band band(header, user_mask(header, settings.zap, settings.mask));
    const Plan plan(header, band, packing, samples, settings);
    Forecast result = describe_plan(plan);
    // A GPU that is named is planned for even where there is none, as on a cluster's login node.
    const bool gpu = settings.device == "auto" ? !is_small(work_of(header, samples, settings), settings) &&
                                                     why_unusable(Device::cuda()).empty()
                                               : settings.device != "cpu";
    const auto count = [&](const Plan& pass, Duty duty) {
        const Engine engine = dry_engine(pass, fit_sizes(pass, duty, samples, gpu, HUGE_VAL));
        result.device_bytes += static_cast<std::int64_t>(engine.device_bytes());
        result.host_bytes += engine.host_bytes();
        return engine.sizes().block;
    };
    result.block_samples = count(plan, duty_of(header));
    if (duty_of(header) == Duty::stream && !settings.one_pass) {
        count(Plan(header, band, packing, samples, for_alerts(settings)), Duty::alerts);
    }
    return result;
}

}  // namespace hd
