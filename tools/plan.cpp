#include <spdlog/fmt/fmt.h>

#include "hd/search.hpp"
#include "pipeline/input/streams/stream_buffer.hpp"
#include "pipeline/live/ingest/resources.hpp"
#include "tools/command.hpp"
#include "tools/observations.hpp"

namespace hd::cli {
namespace {

constexpr double mib = 1 << 20;

void print_beams(const ingest::BeamMemory& memory) {
    const auto print_bytes = [&](std::string_view label, const ingest::BeamMemory::Bytes& bytes) {
        fmt::print("{:<16}{:.0f} MiB on the GPU, {:.0f} MiB on the host\n", label, static_cast<double>(bytes.gpu) / mib,
                   static_cast<double>(bytes.host) / mib);
    };
    fmt::print("\n");
    print_bytes("one live beam", memory.alone);
    if (memory.crowded.gpu < memory.alone.gpu) print_bytes("among many", memory.crowded);
    if (memory.gpus.empty()) {
        fmt::print("beams that fit  {} in this host's memory", memory.fit_host);
    } else {
        fmt::print("beams that fit  {}: {} in the free memory of {} x {}, and {} in the host's",
                   std::min(memory.fit_gpus, memory.fit_host), memory.fit_gpus, memory.gpus.size(),
                   describe(memory.gpus.front()), memory.fit_host);
    }
    fmt::print("; `hodr bench --beams most` tries the speed\n");
}

void print(const Header& header, const Forecast& plan) {
    fmt::print("{}: {} channels, {:.6g} ms samples, {:.2f} s\n\n", header.file, header.channels(), 1e3 * header.tsamp,
               header.seconds());
    fmt::print("{:>12} {:>20} {:>10} {:>10} {:>15}\n", "sample (ms)", "widths (ms)", "to DM", "DM trials",
               "with sub-bands");
    std::int64_t dm_trials = 0;
    std::int64_t all_trials = 0;
    for (const Forecast::Level& level : plan.levels) {
        fmt::print("{:>12.4g} {:>20} {:>10.1f} {:>10} {:>15}\n", 1e3 * level.sample_s,
                   fmt::format("{:.4g}-{:.4g}", 1e3 * level.width_min_s, 1e3 * level.width_max_s), level.dm_max,
                   level.dm_trials, level.all_trials);
        dm_trials += level.dm_trials;
        all_trials += level.all_trials;
    }
    fmt::print("{:>44} {:>10} {:>15}\n\n", "in all", dm_trials, all_trials);
    fmt::print("block           {} spectra ({:.3g} s)\n", plan.block_samples,
               static_cast<double>(plan.block_samples) * header.tsamp);
    fmt::print("working memory  {:.0f} MiB, on the GPU if one is used\n", static_cast<double>(plan.device_bytes) / mib);
    fmt::print("read buffers    {:.0f} MiB\n", static_cast<double>(plan.host_bytes) / mib);
    fmt::print("work            {:.1f} additions for each sample of each channel\n", plan.sums_per_sample);
    fmt::print("trigger         hits above S/N {:.2f} are measured\n", plan.trigger_snr);
    fmt::print("S/N loss        {:.1f} % on average and {:.1f} % at worst, in the trigger; measuring wins it back\n",
               100 * plan.mean_loss, 100 * plan.worst_loss);
}

int plan(const Arguments& arguments) {
    Settings settings = arguments.settings();
    // A beam among many has one thread, and with it the least memory.
    if (arguments.has("stream") && settings.threads == 0) settings.threads = 1;
    return for_each_observation(arguments, settings, [&](const Source& source) {
        Header planned = source.header();
        if (arguments.has("stream")) planned.samples = endless;
        const Forecast plan = forecast(planned, source.packing(), settings);
        print(source.header(), plan);
        if (!arguments.has("stream")) return;
        print_beams(ingest::beam_memory(planned, source.packing(), settings, plan, stream::BufferLimit().seconds));
    });
}

Command plan_command() {
    return {.name = "plan",
            .usage = "FILE... [options]",
            .summary = "show what a search will cost and lose",
            .options = with_settings({{"stream", "", "plan for one beam of a live stream of such data"}}),
            .run = plan};
}

const Listed plan_listed(110, plan_command);

}  // namespace
}  // namespace hd::cli
