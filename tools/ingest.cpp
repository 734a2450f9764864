#include "pipeline/live/ingest/ingest.hpp"

#include <spdlog/pattern_formatter.h>
#include <spdlog/sinks/dist_sink.h>
#include <spdlog/sinks/rotating_file_sink.h>
#include <spdlog/spdlog.h>

#include "hd/error.hpp"
#include "tools/command.hpp"
#include "tools/process.hpp"
#include "tools/triggers.hpp"

namespace hd::cli {
namespace {

constexpr std::size_t log_bytes = 10 << 20;
constexpr std::size_t old_logs = 9;

ingest::Options ingest_options(const Arguments& arguments) {
    ingest::Options o;
    o.sources.assign(arguments.operands.begin(), arguments.operands.end());
    o.folder = arguments.text("output");
    o.settings = arguments.settings();
    o.triggers = triggers_of(arguments, o.folder);
    o.triggers.verdict_receivers = arguments.list("verdicts");
    const bool many_beams = o.sources.size() > 1 || arguments.has("first-beam");
    o.triggers.rate_limits_all = !many_beams || arguments.has("trigger-rate");
    if (arguments.has("metrics")) o.metrics = parse_listening_address("--metrics", arguments.text("metrics"));
    if (arguments.has("first-beam")) {
        const std::int64_t first = arguments.whole("first-beam", 0);
        if (first < 0 || first > 1'000'000) {
            throw ConfigError(fmt::format("--first-beam is {}, but must be from 0 to 1000000.", first));
        }
        o.first_beam = static_cast<int>(first);
    }
    o.rotate_s = arguments.number("rotate", o.rotate_s);
    o.report = !arguments.has("no-report");
    o.buffer_s = arguments.number("buffer", o.buffer_s);
    o.drop = arguments.has("drop");
    o.cut_space_gibibytes = arguments.number("cut-space", o.cut_space_gibibytes);
    o.min_free_gibibytes = arguments.number("min-free", o.min_free_gibibytes);
    o.cut_memory_gibibytes = arguments.number("cut-memory", o.cut_memory_gibibytes);
    o.observations = arguments.whole("observations", o.observations);
    o.idle_s = arguments.number("idle", o.idle_s);
    o.stall_s = arguments.number("stall", o.stall_s);
    return o;
}

int search_streams(const Arguments& arguments) {
    const ingest::Options options = ingest_options(arguments);
    prepare_to_serve();
    const std::stop_token stop = stop_on_signals();

    // The file joins the log while other threads may be using it.
    const auto later = std::make_shared<spdlog::sinks::dist_sink_mt>();
    spdlog::default_logger()->sinks().push_back(later);
    spdlog::flush_on(spdlog::level::info);
    const auto log_to_file = [&] {
        const auto file =
            std::make_shared<spdlog::sinks::rotating_file_sink_mt>(options.folder / "ingest.log", log_bytes, old_logs);
        file->set_formatter(
            std::make_unique<spdlog::pattern_formatter>("%Y-%m-%dT%T.%eZ %l %v", spdlog::pattern_time_type::utc));
        later->add_sink(file);
    };
    const std::int64_t failures = ingest::run(options, stop, log_to_file);
    if (failures == 0 || stop.stop_requested()) return status_done;
    spdlog::error("hodr: {} of the observations could not be searched.", failures);
    return status_failed;
}

Command ingest_command() {
    const ingest::Options o;
    const auto with_default = [](std::string_view help, double value) {
        return fmt::format("{} (default: {})", help, value);
    };
    std::vector<Option> options = {
        {"output,o", "folder", "where the results go; an earlier ingest's are added to (required)"},
        {"rotate", "s", with_default("the most data in one folder of results", o.rotate_s)},
        {"no-report", "", "write no report.html in those folders"},
        {"observations", "count", "end a source after this many (default: never)"},
        {"idle", "s", "end a source that has sent nothing for this long (default: never)"},
        {"first-beam", "number", "number the sources' beams from this, whatever their headers say"},
        {"buffer", "s", with_default("data that may wait for the search", o.buffer_s)},
        {"drop", "", "when the buffer is full, drop data and do not make the sender wait"},
        {"cut-space", "GiB",
         with_default("room for cuts of the data around triggers; 0 for none", o.cut_space_gibibytes)},
        {"cut-memory", "GiB",
         with_default("for all beams, to keep data for the cuts of late triggers", o.cut_memory_gibibytes)},
        {"min-free", "GiB",
         with_default("with less on the disk, fail the health check and make no cuts", o.min_free_gibibytes)},
        {"verdicts", "receiver",
         "where to say whether each trigger was confirmed or withdrawn: a FILE, udp://HOST:PORT or tcp://HOST:PORT "
         "(may be repeated)",
         true},
        {"metrics", "[host:]port", "serve /metrics and /health; on loopback unless a host is given"},
        {"stall", "s", with_default("silence within an observation that fails the health check", o.stall_s)}};
    std::ranges::move(trigger_options(), std::back_inserter(options));
    return {.name = "ingest",
            .usage =
                "SOURCE... -o DIR [options]\n\nA SOURCE is dada:KEY, tcp://HOST:PORT, a named pipe, a growing file, "
                "or - for standard input.",
            .summary = "search live streams, and send triggers",
            .options = with_settings(std::move(options)),
            .run = search_streams};
}

const Listed ingest_listed(20, ingest_command);

}  // namespace
}  // namespace hd::cli
