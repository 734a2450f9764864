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

constexpr std::string_view live_name = ".live";
constexpr std::size_t most_queued_bytes = 64 << 20;
constexpr std::size_t most_queued_parts = 4096;
/// Lets updates gather, so that input much faster than real time does not cost a commit for each.
constexpr std::chrono::milliseconds between_commits(100);

bool present(const fs::path& path) {
    std::error_code unknown;
    return fs::exists(path, unknown);
}

void remove_store(const fs::path& path) {
    std::error_code ignored;
    fs::remove(path, ignored);
    fs::remove(path.string() + "-journal", ignored);
}

/// A store that cannot be read must not keep every later process from starting.
void set_aside(const fs::path& path, const Error& error) {
    std::error_code ignored;
    if (fs::file_size(path, ignored) == 0) return;  // the process was killed while it made the store
    fs::rename(path, path.string() + ".unread", ignored);
    spdlog::error("{} cannot be completed, and is kept with the ending .unread: {}", path.string(), error.what());
}

void add_rows(std::span<const Candidate> candidates, const Header& header, const KnownSources& known,
              const Astrometry& astrometry, std::vector<std::string>& rows) {
    for (const Candidate& candidate : candidates) {
        if (candidate.reason.empty())
            rows.push_back(candidate_row(candidate, header, astrometry, {.known = known.name(candidate)}));
    }
}

LedgerRow entry_of(const Store& store, const Summary& summary, std::int64_t last_id, const std::string& folder) {
    const Extent& extent = store.origin().extent;
    return {.first = extent.first_sample,
            .end = extent.first_sample + extent.samples,
            .searched_s = summary.seconds_searched,
            .masked_share = summary.masked_share,
            .last_id = last_id,
            .folder = folder};
}

}  // namespace

std::optional<IngestFolder::Draft> IngestFolder::Draft::named(const std::string& name) {
    const auto parts = input::words(name, ".");
    const double source = parts.size() == 4 && parts[3] == "sqlite" ? input::to_number(parts[1]).value_or(0) : 0;
    if (source < 1 || source > 1e9) return {};
    return Draft{static_cast<int>(source), std::string(parts[2]), std::string(parts[0])};
}

std::string IngestFolder::Draft::name() const { return fmt::format("{}.{}.{}.sqlite", folder, source, fingerprint); }

fs::path IngestFolder::path_of(const Draft& draft) const { return folder_ / live_name / draft.name(); }

IngestFolder::IngestFolder(const fs::path& folder, Settings settings, bool report,
                           const std::function<void(std::exception_ptr)>& failed)
    : folder_(folder),
      lock_(folder),
      settings_(std::move(settings)),
      report_(report),
      finisher_(
          most_queued_parts,
          [this](std::vector<Closed>& parts) {
              // One thread, so that a part with many candidates leaves the cores to the search.
              tbb::task_arena(1).execute([&] {
                  for (const Closed& part : parts) complete(part);
              });
          },
          failed),
      store_writer_(most_queued_bytes, [this](std::vector<Job>& jobs) { write(jobs); }, failed) {
    if (!present(folder / ledger_name) && has_results(folder)) {
        throw OutputError(folder.string() + " already holds the results of a search. Choose another folder.");
    }
    make_folder(folder / live_name);
    std::vector<Draft> drafts;
    std::set<std::string> unentered;
    for (const auto& file : fs::directory_iterator(folder / live_name)) {
        if (const auto draft = Draft::named(file.path().filename())) {
            drafts.push_back(*draft);
            unentered.insert(draft->folder);
        }
    }
    tables_.emplace(folder, unentered);
    recover(drafts, unentered);
    earlier_ = tables_->histories();
}

/// The table of candidates may have grown for months, so it is read only once for all the beams.
void IngestFolder::recover(const std::vector<Draft>& drafts, const std::set<std::string>& unentered) {
    Unentered missing;
    std::vector<Draft> sound;
    for (const Draft& draft : drafts) {
        if (salvage(draft, unentered.contains(draft.folder) ? &missing : nullptr)) sound.push_back(draft);
    }
    tables_->list(missing.rows, true);
    for (const auto& [observation, entry] : missing.entries) tables_->enter(observation, entry);
    for (Draft& draft : sound) finisher_.post({std::move(draft), {}}, 1);
}

/// Removes the store, and returns false, if it holds nothing or cannot be read.
bool IngestFolder::salvage(const Draft& draft, Unentered* missing) const {
    const fs::path path = path_of(draft);
    try {
        const Store store(path);
        const Summary summary = store.summary();
        if (summary.seconds_read > 0) {
            spdlog::info("Completing {}, of which {:.1f} s were stored.", draft.folder, summary.seconds_read);
            if (missing == nullptr) return true;
            const Header& header = store.origin().header;
            const std::vector<Candidate> candidates = store.candidates();
            add_rows(candidates, header, KnownSources(header, store.settings()), Astrometry(header, store.settings()),
                     missing->rows);
            missing->entries.emplace_back(
                Observation{draft.source, draft.fingerprint, header},
                entry_of(store, summary, candidates.empty() ? 0 : candidates.back().id, draft.folder));
            return true;
        }
    } catch (const InputError& error) {
        set_aside(path, error);
    }
    std::error_code not_empty;
    fs::remove(folder_ / draft.folder, not_empty);
    remove_store(path);
    return false;
}

std::optional<ResumePoint> IngestFolder::resume_point(const Observation& observation) const {
    std::optional<ResumePoint> furthest;
    const auto history = earlier_.find(observation.source);
    if (history == earlier_.end()) return furthest;
    for (const auto& [fingerprint, resume_point] : history->second.latest) {
        if (fingerprint == observation.fingerprint && (!furthest || resume_point.sample > furthest->sample))
            furthest = resume_point;
    }
    return furthest;
}

void IngestFolder::add(RunUpdate update) {
    const std::size_t bytes = bytes_of(update.records) + update.summary.bandpass.size() * sizeof(float);
    store_writer_.post(std::move(update), bytes);
}

void IngestFolder::add(Loss loss) { store_writer_.post(std::move(loss), sizeof(Loss)); }

IngestFolder::Open IngestFolder::open(const RunUpdate& first) const {
    const Observation& observation = *first.observation;
    const Instant start = instant_of(observation.header.start, observation.seconds(first.extent.first_sample));
    const std::string stem =
        fmt::format("{:%FT%H-%M-%S}_{:03}", std::chrono::round<std::chrono::seconds>(start), observation.source);
    Draft draft{observation.source, observation.fingerprint, stem};
    for (int use = 2; !make_folder(folder_ / draft.folder); ++use) draft.folder = fmt::format("{}-{}", stem, use);
    Origin origin{.header = observation.header, .files = {}, .searched = settings_, .extent = first.extent};
    origin.header.samples = first.extent.first_sample + first.extent.samples;
    return {draft, first.observation, std::make_unique<Store>(path_of(draft), std::move(origin)),
            KnownSources(observation.header, settings_), Astrometry(observation.header, settings_)};
}

void IngestFolder::commit(Open& part) {
    if (!std::exchange(part.changed, false)) return;
    part.store->commit(part.summary, false);
    tables_->list(std::exchange(part.uncommitted, {}));
}

void IngestFolder::write(RunUpdate& update) {
    const int source = update.observation->source;
    if (!open_.contains(source)) open_.emplace(source, open(update));
    Open& part = open_.at(source);
    part.store->add(update.records);
    part.store->set_length(update.extent.samples);
    part.summary = std::move(update.summary);
    part.changed = true;
    const std::vector<Candidate>& candidates = update.records.candidates;
    if (!candidates.empty()) part.last_id = candidates.back().id;
    add_rows(candidates, part.observation->header, part.known, part.astrometry, part.uncommitted);
    if (!update.last) return;
    commit(part);
    tables_->enter(*part.observation, entry_of(*part.store, part.summary, part.last_id, part.draft.folder));
    Closed closed{std::move(part.draft), std::move(part.summary)};
    open_.erase(source);
    finisher_.post(std::move(closed), 1);
}

void IngestFolder::write(std::vector<Job>& jobs) {
    const auto next = std::chrono::steady_clock::now() + between_commits;
    for (Job& job : jobs) {
        if (const Loss* loss = std::get_if<Loss>(&job)) {
            tables_->enter(*loss->observation, loss->entry);
        } else {
            write(std::get<RunUpdate>(job));
        }
    }
    for (auto& [source, part] : open_) commit(part);
    if (!open_.empty()) std::this_thread::sleep_until(next);
}

void IngestFolder::complete(const Closed& part) const try {
    const fs::path folder = folder_ / part.draft.folder;
    if (!present(folder / summary_name)) {
        Store from(path_of(part.draft));
        const Header& header = from.origin().header;
        const Settings settings = from.settings();
        Watcher nobody;
        Results results({{.folder = folder, .overwrite = true, .report = report_}, nobody}, header, {settings, {}});
        auto to = std::make_unique<Store>(results.folder().draft(store_name), from, settings);
        Summary summary = publish_again(from, *to, results);
        summary.device = part.summary.device;
        summary.wall_s = part.summary.wall_s;
        results.conclude(summary);
        results.commit(std::move(to), true);
        spdlog::info("{}: {} accepted, {} rejected in {:.2f} s, {:.1f} % masked: {}", header.file, summary.accepted,
                     summary.rejected, summary.seconds_read, 100 * summary.masked_share, folder.string());
    }
    remove_store(path_of(part.draft));
} catch (const InputError& error) {
    set_aside(path_of(part.draft), error);
}

void IngestFolder::finish() {
    store_writer_.finish();
    open_.clear();
    finisher_.finish();
}

}  // namespace hd::ingest
