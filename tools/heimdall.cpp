#include <spdlog/spdlog.h>

#include <algorithm>
#include <fstream>
#include <iterator>
#include <optional>

#include "hd/error.hpp"
#include "hd/ingest.hpp"
#include "hd/run.hpp"
#include "pipeline/base/io/text_file.hpp"
#include "pipeline/base/sockets/address.hpp"
#include "pipeline/input/files/relabelled.hpp"
#include "pipeline/results/export/folder.hpp"
#include "tools/heimdall_flags.hpp"
#include "tools/process.hpp"
#include "tools/triggers.hpp"

namespace hd::cli {
namespace {

namespace fs = std::filesystem;

constexpr const char* usage = "-f FILE | -k KEY [flags]";
constexpr const char* summary = "search with Heimdall's flags, and write its .cand files";

/// A file that is there already, and is the same, is no earlier result to protect.
void write_cand(const Destination& destination, const std::string& name, const std::string& text) {
    std::ifstream earlier(destination.folder / name);
    if (earlier && std::string(std::istreambuf_iterator<char>(earlier), {}) == text) return;
    ExportFolder folder({.folder = destination.folder / "", .overwrite = destination.overwrite}, ".cand", {});
    write_file(folder.add(name).draft, text);
    folder.commit();
}

TriggerOptions coincidencer_options(const HeimdallFlags& flags, TriggerOptions options) {
    parse_address("-coincidencer", flags.text("coincidencer"));
    options.receivers = {"coincidencer://" + flags.text("coincidencer")};
    options.rules = {.per_minute = 0};
    // A file is searched far faster than a coincidencer expects.
    options.queue = 1 << 18;
    if (!flags.has("k")) options.flush_s = 30;
    return options;
}

/// Gives the accepted candidates to .cand files or a coincidencer, and as triggers.
class Blocks final : public Sink {
public:
    Blocks(const HeimdallFlags& flags, const Header& header, Destination destination, Dispatcher& triggers,
           std::optional<Dispatcher>& coincidencer)
        : header_(header),
          destination_(std::move(destination)),
          is_stream_(header.samples == endless),
          logs_blocks_(flags.verbosity() > 1),
          triggers_(triggers, header) {
        if (coincidencer) {
            sent_.emplace(*coincidencer, header, flags.block_style(header));
        } else {
            written_.emplace(header, flags.block_style(header), [this](const HeimdallBlock& block) { write(block); });
        }
    }

    void candidate(const Candidate& candidate) override {
        if (!candidate.reason.empty()) return;
        const std::int64_t sample = heimdall_row(candidate, header_).sample;
        advance(sample);
        if (sent_) sent_->send(candidate);
        if (written_) written_->add(candidate);
        if (is_stream_) return;
        triggers_.progress(sample);
        triggers_.send(candidate);
    }

    void alert(const Candidate& candidate) override { triggers_.send(candidate); }

    void progress(std::int64_t done, std::int64_t /*total*/) override {
        if (!is_stream_) return stop_if_asked();
        triggers_.progress(done);
    }

    /// A stream's block is closed once its candidates are final.
    void take(const Records& records) override {
        Sink::take(records);
        triggers_.follow_up(records);
        const double final_sample =
            std::min(records.final_until / header_.tsamp, static_cast<double>(records.end_sample));
        if (is_stream_ && final_sample > 0) advance(static_cast<std::int64_t>(final_sample));
    }

    /// After the search, which read this many spectra.
    void end(std::int64_t samples) {
        triggers_.progress(samples);
        advance(samples);
        if (written_) written_->end();
    }

private:
    void advance(std::int64_t sample) {
        if (sent_) sent_->progress(sample);
        if (written_) written_->advance(sample);
    }

    void write(const HeimdallBlock& block) const {
        std::string text;
        for (const HeimdallRow& row : block.rows) text += row.line();
        const std::string name = heimdall_file_name(header_, block.first_sample);
        write_cand(destination_, name, text);
        if (logs_blocks_) spdlog::info("{}: {} candidates.", (destination_.folder / name).string(), block.rows.size());
    }

    const Header& header_;
    Destination destination_;
    bool is_stream_;
    bool logs_blocks_;
    Dispatcher::Beam triggers_;
    std::optional<Dispatcher::Beam> sent_;
    std::optional<HeimdallBlocks> written_;
};

/// Null if a signal came before an observation did.
std::unique_ptr<Source> open(const HeimdallFlags& flags) {
    const InputOptions options = input_options(flags.settings());
    if (flags.has("k")) {
        const auto settings_for = [&](const Header& header) { return flags.settings(header); };
        return open_stream("dada:" + flags.text("k"), options, settings_for, stop_on_signals());
    }
    catch_stop_signals();
    const fs::path file = flags.text("f");
    return open_observation({&file, 1}, options);
}

void log_settings(const Settings& settings) {
    for (const Setting& setting : all_settings()) {
        const std::string value = setting.text(settings);
        if (value != setting.text(Settings{})) spdlog::info("{} = {}", setting.name, value);
    }
}

int search_as_heimdall(const Arguments& arguments) {
    const HeimdallFlags flags(arguments);
    if (flags.has("h")) {
        fmt::print(
            "hodr heimdall: {}\n\nUsage: hodr heimdall {}\n\n{}\nIt also takes --overwrite, the settings of "
            "`hodr search --help` and the --trigger options of `hodr replay --help`.\n",
            summary, usage, heimdall_help());
        return status_done;
    }
    if (!flags.has("f") && !flags.has("k")) throw ConfigError("Name a file with -f or a ring with -k. See -h.");
    const Destination destination{.folder = flags.has("output_dir") ? flags.text("output_dir") : ".",
                                  .overwrite = arguments.has("overwrite")};
    const TriggerOptions options = triggers_of(arguments, destination.folder);
    std::optional<Dispatcher> coincidencer;
    if (flags.has("coincidencer")) coincidencer.emplace(coincidencer_options(flags, options));
    Dispatcher triggers(options);
    const auto data = open(flags);
    if (!data) return status_done;

    const Relabelled source(*data, flags.changed(data->header()));
    const Header& header = source.header();
    const Settings settings = flags.settings(header);
    if (flags.verbosity() > 0) log_settings(settings);
    {
        Blocks blocks(flags, header, destination, triggers, coincidencer);
        const Summary found = Searcher(settings).search(source, blocks);
        blocks.end(std::llround((settings.start + found.seconds_read) / header.tsamp));
        if (flags.verbosity() > 0) {
            spdlog::info("{}: {} candidates, and {} rejected; {:.2f} s of data in {:.2f} s on {}.", header.file,
                         found.accepted, found.rejected, found.seconds_read, found.wall_s, found.device);
        }
    }
    if (!coincidencer) return status_done;
    coincidencer->finish();
    const TriggerCounts::Receiver sent = coincidencer->counts().receivers.front();
    return sent.undelivered > 0 || sent.failing ? status_failed : status_done;
}

int heimdall(const std::vector<std::string>& words) {
    std::vector<Option> options = trigger_options();
    options.push_back({"overwrite", "", "replace .cand files of the same names"});
    options = with_settings(std::move(options));
    const std::vector<std::string> translated = translate_heimdall(words, options);
    std::ranges::copy(heimdall_options(), std::back_inserter(options));
    return run({.name = "heimdall", .usage = usage, .summary = summary, .options = options, .run = search_as_heimdall},
               translated);
}

Command heimdall_command() {
    return {.name = "heimdall", .usage = usage, .summary = summary, .options = {}, .run_words = heimdall};
}

const Listed heimdall_listed(70, heimdall_command);

}  // namespace
}  // namespace hd::cli
