#include <spdlog/spdlog.h>

#include <cmath>
#include <map>

#include "hd/device.hpp"
#include "hd/error.hpp"
#include "hd/run.hpp"
#include "pipeline/base/settings/words.hpp"
#include "pipeline/live/bench/beam_trial.hpp"
#include "pipeline/live/bench/limits.hpp"
#include "pipeline/live/ingest/resources.hpp"
#include "tools/command.hpp"
#include "tools/process.hpp"

namespace hd::cli {
namespace {

using bench::Loop;

constexpr std::int64_t most_held_bytes = std::int64_t{2} << 30;
constexpr int most_beams = 4096;

const bench::Setup& find_setup(const Arguments& arguments) {
    const std::string name = arguments.has("setup") ? arguments.text("setup") : "htru";
    std::vector<std::string> names;
    for (const bench::Setup& setup : bench::setups()) {
        if (setup.name == name) return setup;
        names.emplace_back(setup.name);
    }
    throw ConfigError(
        fmt::format("--setup {} is not known.{} `hodr bench --help` lists them.", name, suggestion(name, names)));
}

/// The best of three searches with one plan, or of fewer if they are slow.
Summary time_search(const Loop& loop, const Settings& settings) {
    struct Quiet : Sink {
        void candidate(const Candidate& /*candidate*/) override {}
    } sink;
    Searcher searcher(settings);
    Summary best;
    double spent = 0;
    for (int i = 0; i < 3 && spent < 20; ++i) {
        Summary summary = searcher.search(loop, sink);
        spent += summary.wall_s;
        if (i == 0 || summary.wall_s < best.wall_s) best = std::move(summary);
    }
    return best;
}

void print_stages(const Loop& loop, const Settings& settings, const Summary& summary) {
    const Header& header = loop.header();
    const bench::Limits limits = bench::measure_limits(settings);
    const double values = static_cast<double>(header.samples) * header.channels();
    const auto packed = static_cast<double>(loop.packing().bytes(header.samples, header.channels()));
    struct Work {
        double amount, limit;
        const char* unit;
    };
    // Conditioning reads the spectra twice and writes 16 bits a value, which it reads again for the cleaning.
    const std::map<std::string, Work> works = {
        {"read", {packed, limits.read, "GB/s"}},
        {"condition", {2 * packed + 4 * values, limits.memory, "GB/s"}},
        {"dedisperse", {forecast(header, loop.packing(), settings).sums_per_sample * values, limits.sums, "Gsum/s"}}};
    fmt::print("{:<12}{:>9}{:>18}{:>18}\n", "stage", "seconds", "rate", "limit");
    for (const auto& [stage, seconds] : summary.stage_s) {
        fmt::print("{:<12}{:>9.3f}", stage, seconds);
        if (const auto found = works.find(stage); found != works.end()) {
            const auto& [amount, limit, unit] = found->second;
            // A GPU is fed while it works, and that stage's seconds are only those that it waited.
            const bool hidden = stage == "read" && summary.device.starts_with("cuda");
            const double rate = amount / (hidden ? summary.wall_s : seconds);
            fmt::print("{:>11.1f} {:<6}{:>11.1f} {:<6}{:>5.0f} %", rate / 1e9, unit, limit / 1e9, unit,
                       100 * rate / limit);
        } else if (stage == "clean" || stage == "group" || stage == "measure") {
            const auto count = static_cast<double>(stage == "group" ? summary.hits : summary.groups);
            if (stage == "clean") fmt::print("{:>11.1f} Gvalue/s", values / seconds / 1e9);
            if (stage != "clean") fmt::print("{:>11.0f} {}/s", count / seconds, stage == "group" ? "hit" : "group");
        }
        fmt::print("\n");
    }
    fmt::print("\n{:.3f} s in all: {:.1f}x real time, {:.2f} G values a second, {} candidates\n", summary.wall_s,
               header.seconds() / summary.wall_s, values / summary.wall_s / 1e9, summary.accepted);
}

bool try_beams(const Loop& loop, const Settings& settings, int beams, double seconds) {
    bool holds = false;
    fmt::print("{:>5} beams: ", beams);
    flush_output();
    try {
        const bench::BeamTrial trial = bench::run_trial(loop, settings, beams, seconds);
        holds = trial.holds();
        fmt::print("{} alerts, after {:.2f} s (median), {:.2f} s (99 %), {:.2f} s (all); at most {:.2f} s behind: {}\n",
                   trial.latencies.size(), trial.latency(0.5), trial.latency(0.99), trial.latency(1), trial.most_behind,
                   holds ? "held" : "not held");
    } catch (const DeviceError& error) {
        fmt::print("not held. {}\n", error.what());
    }
    return holds;
}

/// Narrows the number down to within a tenth, from below the speed on a file.
int find_most_beams(const Loop& loop, const Settings& settings, double speed, double seconds) {
    int held = 0;
    int failed = std::min(static_cast<int>(speed) + 1, most_beams);
    while (failed - held > std::max(held / 10, 1)) {
        const int beams = held == 0 ? std::max(failed / 3, 1) : (held + failed) / 2;
        (try_beams(loop, settings, beams, seconds) ? held : failed) = beams;
    }
    return held;
}

int bench(const Arguments& arguments) {
    const bench::Setup& setup = find_setup(arguments);
    const bool simulated = arguments.operands.empty();
    Settings base;
    if (simulated) base.dm_max = setup.dm_max;
    Settings settings = arguments.settings(base);
    settings.start = settings.duration = 0;
    const Device device = choose_device(settings.device);  // or "auto" might time one device against another's limits
    const Settings live = settings;                        // which may use every GPU
    settings.device = device.is_cuda() ? "cuda:" + std::to_string(device.gpu) : "cpu";
    const bool most = arguments.has("beams") && arguments.text("beams") == "most";
    const std::int64_t beams = most ? 0 : arguments.whole("beams", 0);
    const double live_s = arguments.number("live-seconds", 30);
    if ((arguments.has("beams") && !most && (beams < 1 || beams > most_beams)) || !(live_s >= 5 && live_s <= 1e6)) {
        throw ConfigError(
            fmt::format("Give --beams from 1 to {}, or 'most', and --live-seconds from 5 to 1e6.", most_beams));
    }
    const auto source = simulated ? simulate(bench::pretend_sky(setup, static_cast<int>(arguments.whole("bits", 8))))
                                  : open_observation(arguments.files(), input_options(settings));
    const double seconds = arguments.number("seconds", simulated ? setup.seconds : source->header().seconds());
    if (!(seconds > 0 && seconds <= 1e7))
        throw ConfigError(fmt::format("--seconds {} cannot work. Give up to 1e7.", seconds));
    const Loop loop(*source, most_held_bytes, seconds);
    const Header& header = loop.header();
    fmt::print("{}: {} channels of {} bits, {:.6g} ms samples, to DM {}, from memory\n\n",
               simulated ? std::string(setup.name) : header.file, header.channels(), loop.packing().bits,
               1e3 * header.tsamp, settings.dm_max);
    if (beams > 0) return try_beams(loop, live, static_cast<int>(beams), live_s) ? status_done : status_failed;

    const Summary summary = time_search(loop, settings);
    fmt::print("{:.6g} s on {}\n", header.seconds(), summary.device);
    print_stages(loop, settings, summary);
    if (!most) return status_done;
    fmt::print("\n");
    const auto devices = static_cast<double>(ingest::devices_for(live.device, most_beams).size());
    const int held = find_most_beams(loop, live, devices * header.seconds() / summary.wall_s, live_s);
    fmt::print("\nThis machine holds {} beams.\n", held);
    return status_done;
}

Command bench_command() {
    std::string names;
    for (const bench::Setup& setup : bench::setups()) names.append(names.empty() ? "" : "|").append(setup.name);
    return {.name = "bench",
            .usage = "[FILE] [options]",
            .summary = "time a search against the hardware's limits, or try many beams in real time",
            .options = with_settings(
                {{"setup", names, "what to simulate if there is no file; it also sets --dm-max (default: htru)"},
                 {"bits", "1|2|4|8|16|32", "of the simulated data (default: 8)"},
                 {"seconds", "s", "how much to search; the data are repeated (default: the file's or set-up's length)"},
                 {"beams", "count|most", "feed this many beams in real time and time their alerts, or find the most"},
                 {"live-seconds", "s", "how long each number of beams is tried (default: 30)"}}),
            .run = bench};
}

const Listed bench_listed(140, bench_command);

}  // namespace
}  // namespace hd::cli
