#include "pipeline/live/ingest/ingest_folder.hpp"

#include <spdlog/fmt/chrono.h>
#include <spdlog/spdlog.h>
#include <tbb/task_arena.h>

#include <algorithm>

#include "hd/error.hpp"
#include "pipeline/base/text/text.hpp"
#include "pipeline/base/time/utc.hpp"
#include "pipeline/results/store/recorder.hpp"
#include "pipeline/results/tables/results.hpp"

namespace hd::ingest {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t most_queued_bytes = 64 << 20;
constexpr std::size_t most_queued_runs = 4096;
/// Lets updates gather, so that input much faster than real time does not cost a commit for each.
constexpr std::chrono::milliseconds between_commits(10);

bool present(const fs::path& path) {
    std::error_code unknown;
    return fs::exists(path, unknown);
}

}  // namespace

std::optional<IngestFolder::Draft> IngestFolder::Draft::named(const std::string& name) {
    const auto parts = input::words(name, ".");
    const double source = parts.size() == 4 && parts[3] == "sqlite" ? input::to_number(parts[1]).value_or(0) : 0;
    if (source < 1 || source > 1e9) return {};
    return Draft{static_cast<int>(source), std::string(parts[2]), std::string(parts[0])};
}

std::string IngestFolder::Draft::name() const { return fmt::format("{}.{}.{}.sqlite", folder, source, fingerprint); }

IngestFolder::RowMaker::RowMaker(const Header& observed, const Settings& settings)
    : header(observed), known(observed, settings), astrometry(observed, settings) {}

void IngestFolder::RowMaker::add(std::span<const Candidate> candidates, std::vector<CandidateRow>& rows) const {
    for (const Candidate& c : candidates) {
        if (c.reason.empty())
            rows.push_back({candidate_row(c, header, astrometry, {.known = known.name(c)}), header.file});
    }
}

IngestFolder::IngestFolder(const fs::path& folder, Settings settings, bool report,
                           const std::function<void(std::exception_ptr)>& failed)
    : folder_(folder),
      lock_(folder),
      settings_(std::move(settings)),
      report_(report),
      run_finisher_(
          most_queued_runs,
          [this](std::vector<ClosedRun>& runs) {
              // One thread, so that a run with many candidates leaves the cores to the search.
              tbb::task_arena(1).execute([&] {
                  for (const ClosedRun& run : runs) complete(run);
              });
          },
          failed),
      store_writer_(most_queued_bytes, [this](std::vector<Job>& jobs) { write(jobs); }, failed) {
    if (!present(folder / ledger_name) && !present(folder / live_name) && has_results(folder)) {
        throw OutputError(folder.string() + " already holds the results of a search. Choose another folder.");
    }
    make_folder(folder / live_name);
    recover();
    for (const auto& [source, history] : tables_->histories())
        earlier_.try_emplace(source, history, ResumeNotes(folder, source));
}

fs::path IngestFolder::path_of(const Draft& draft) const { return folder_ / live_name / draft.name(); }

/// Of a store that is committed.
LedgerRow IngestFolder::entry_of(const Store& store, const Draft& draft, std::int64_t last_id) const {
    const Extent& extent = store.origin().extent;
    const Summary summary = store.summary();
    return {.first = extent.first_sample,
            .end = extent.first_sample + extent.samples,
            .searched_s = summary.seconds_searched,
            .masked_share = summary.masked_share,
            .last_id = last_id,
            .folder = draft.folder};
}

/// The catalogue that an earlier process named may be gone, and must not strand its runs.
Settings IngestFolder::settings_of(const Store& store) const {
    Settings settings = store.settings();
    settings.catalogue = settings_.catalogue;
    return settings;
}

/// A store that cannot be read must not keep every later process from starting.
void IngestFolder::set_aside(const Draft& draft, const Error& error) const {
    const fs::path path = path_of(draft);
    std::error_code ignored;
    if (fs::file_size(path, ignored) == 0) return;  // the process was killed while it made the store
    fs::rename(path, path.string() + ".unread", ignored);
    spdlog::error("{} cannot be completed, and is kept with the ending .unread: {}", path.string(), error.what());
}

void IngestFolder::remove(const Draft& draft) const {
    std::error_code ignored;
    fs::remove(path_of(draft), ignored);
    fs::remove(path_of(draft).string() + "-journal", ignored);
}

std::optional<ResumePoint> IngestFolder::resume_point(const Observation& observation,
                                                      const std::string& header_checksum) const {
    const auto found = earlier_.find(observation.source);
    if (found == earlier_.end()) return {};
    const auto furthest = [&](const std::string& fingerprint) {
        std::optional<ResumePoint> point;
        for (const auto& [searched, end, last_id] : found->second.first.latest) {
            if (searched != fingerprint || (point && end <= point->sample)) continue;
            point = {end, last_id, end > 0 ? observation.seconds(end) : -HUGE_VAL};
        }
        if (point) found->second.second.complete(fingerprint, *point);
        return point;
    };
    if (auto point = furthest(observation.fingerprint)) return point;

    const ResumeNotes::Joint* joint = found->second.second.joint_of(header_checksum);
    std::optional<ResumePoint> point = joint != nullptr ? furthest(joint->fingerprint) : std::nullopt;
    if (!point || point->sample <= joint->sample) return {};
    point->sample -= joint->sample;
    point->final_until_s -= observation.seconds(joint->sample);
    for (Candidate& pulse : point->recovered) pulse.time_s -= observation.seconds(joint->sample);
    return point;
}

void IngestFolder::add(RunUpdate update) {
    const std::size_t bytes = bytes_of(update.records) + 2 * update.state.summary.bandpass.size() * sizeof(float);
    store_writer_.post(std::move(update), bytes);
}

IngestFolder::OpenRun IngestFolder::open(std::shared_ptr<const Observation> observation, const RunState& state) const {
    const Header& header = observation->header;
    const Instant start = instant_of(header.start, observation->seconds(state.extent.first_sample));
    const std::string stem =
        fmt::format("{:%FT%H-%M-%S}_{:03}", std::chrono::round<std::chrono::seconds>(start), observation->source);
    Draft draft{observation->source, observation->fingerprint, stem};
    for (int use = 2; present(folder_ / draft.folder); ++use) draft.folder = fmt::format("{}-{}", stem, use);
    Origin origin{.header = header, .files = {}, .searched = settings_, .extent = state.extent};
    origin.header.samples = state.extent.first_sample + state.extent.samples;
    auto store = std::make_unique<Store>(path_of(draft), std::move(origin));
    make_folder(folder_ / draft.folder);  // after the draft, by which recovery finds it
    return {std::move(draft), std::move(observation), std::move(store), RowMaker(header, settings_), state.summary};
}

void IngestFolder::commit(OpenRun& run) {
    if (!std::exchange(run.changed, false)) return;
    run.store->commit(run.summary, false);
    tables_->list(std::exchange(run.uncommitted, {}));
}

void IngestFolder::write(RunUpdate& update) {
    const int source = update.observation->source;
    if (!open_.contains(source)) open_.emplace(source, open(update.observation, update.state));
    OpenRun& run = open_.at(source);
    run.store->add(update.records);
    run.store->set_length(update.state.extent.samples, update.final_until_s);
    run.summary = std::move(update.state.summary);
    run.changed = true;
    if (!update.records.candidates.empty()) run.last_id = update.records.candidates.back().id;
    run.row_maker.add(update.records.candidates, run.uncommitted);
    if (update.last) close(update);
}

/// The open triggers are committed to the next run before this one gives them up.
void IngestFolder::close(const RunUpdate& update) {
    const int source = update.observation->source;
    OpenRun run = std::move(open_.extract(source).mapped());
    if (update.next) {
        OpenRun& next = open_.emplace(source, open(update.observation, *update.next)).first->second;
        next.store->add(Records{.provisional = run.store->open_triggers()});
        next.store->set_length(update.next->extent.samples, update.final_until_s);
        commit(next);
        run.store->remove_open_triggers();
    } else if (const auto recovered = run.store->recover_open_triggers(update.last_id); !recovered.empty()) {
        run.row_maker.add(recovered, run.uncommitted);  // the search has failed
        run.last_id = recovered.back().id;
    }
    commit(run);
    tables_->enter(*run.observation, entry_of(*run.store, run.draft, run.last_id));
    run.store.reset();
    run_finisher_.post({std::move(run.draft), std::move(run.summary)}, 1);
}

void IngestFolder::write(std::vector<Job>& jobs) {
    const auto next = std::chrono::steady_clock::now() + between_commits;
    for (Job& job : jobs) {
        if (const Loss* loss = std::get_if<Loss>(&job)) {
            tables_->enter(*loss->observation, loss->entry);
        } else if (SourceJoint* joined = std::get_if<SourceJoint>(&job)) {
            ResumeNotes(folder_, joined->source).note_joint(std::move(joined->joint));
        } else {
            write(std::get<RunUpdate>(job));
        }
    }
    for (auto& [source, run] : open_) commit(run);
    if (!open_.empty()) std::this_thread::sleep_until(next);
}

void IngestFolder::complete(const ClosedRun& run) const try {
    const fs::path folder = folder_ / run.draft.folder;
    if (!present(folder / summary_name)) {
        Store from(path_of(run.draft));
        const Header& header = from.origin().header;
        const Settings settings = settings_of(from);
        Watcher nobody;
        Results results({{.folder = folder, .overwrite = true, .report = report_}, nobody}, header, {settings, {}});
        auto to = std::make_unique<Store>(results.folder().draft(store_name), from, settings);
        Summary summary = publish_again(from, *to, results);
        summary.device = run.summary.device;
        summary.wall_s = run.summary.wall_s;
        results.conclude(summary);
        results.commit(std::move(to), true);
        spdlog::info("{}: {} accepted, {} rejected in {:.2f} s, {:.1f} % masked: {}", header.file, summary.accepted,
                     summary.rejected, summary.seconds_read, 100 * summary.masked_share, folder.string());
    }
    // Its rows could not be written again without the draft.
    for (const fs::path& path : {folder_ / ledger_name, folder_ / candidates_name, folder_}) {
        if (present(path)) flush_to_disk(path);
    }
    remove(run.draft);
} catch (const InputError& error) {
    set_aside(run.draft, error);
}

void IngestFolder::finish() {
    store_writer_.finish();
    open_.clear();
    run_finisher_.finish();
    tables_->check();
}

}  // namespace hd::ingest
