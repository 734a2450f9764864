#include "pipeline/results/tables/results.hpp"

#include <spdlog/spdlog.h>
#include "hd/error.hpp"
#include "hd/report.hpp"
#include "pipeline/base/time/stopwatch.hpp"
#include "pipeline/results/store/store.hpp"

namespace hd {

void draft_report(std::span<const std::filesystem::path> stores, const ResultFolder& folder) {
    const std::filesystem::path page = folder.draft(report_name);
    try {
        write_report(stores, page);
    } catch (const Error& error) {
        std::error_code ignored;
        std::filesystem::remove(page, ignored);
        spdlog::warn("There is no {}; `hodr report` makes it. {}", report_name, error.what());
    }
}

void publish(Candidate candidate, Store& store, Sink& sink, Summary& summary) {
    store.recall_label(candidate);
    ++(candidate.reason.empty() ? summary.accepted : summary.rejected);
    store.add(candidate);
    sink.candidate(candidate);
}

Summary publish_again(const Store& from, Store& to, Sink& sink) {
    Summary summary = from.summary();
    const Records found{.groups = from.groups()};
    summary.groups = std::ssize(found.groups);
    to.add(found);
    from.each_stretch(false, [&](const Records& records) { sink.masked(records.masks); });
    for (const Candidate& candidate : from.candidates()) publish(candidate, to, sink, summary);
    return summary;
}

Results::Results(const Slot& slot, const Header& header, const Provenance& provenance)
    : watcher_(slot.watcher),
      header_(header),
      provenance_(provenance),
      report_(slot.destination.report),
      folder_(slot.destination),
      tables_(folder_, header, provenance.settings) {
    watcher_.started(header, slot.index, slot.count);
}

void Results::candidate(const Candidate& candidate) {
    tables_.candidate(candidate);
    families_.add(candidate);
    watcher_.candidate(candidate);
}

void Results::masked(std::span<const MaskedRegion> regions) {
    tables_.masked(regions);
    watcher_.masked(regions);
}

void Results::count_time(const char* stage, double seconds) {
    summary_.stage_s.emplace_back(stage, seconds);
    summary_.wall_s += seconds;
}

void Results::conclude(Summary summary) {
    summary_ = std::move(summary);
    tables_.close(summary_.background);
    double seconds = 0;
    {
        const Stopwatch stopwatch(seconds);
        members_ = families_.find(provenance_.settings);
        std::string text = "id,family,map_x,map_y\n";
        for (const auto& [id, family, x, y] : members_) text += fmt::format("{},{},{:.4f},{:.4f}\n", id, family, x, y);
        write_file(folder_.draft(families_name), text);
    }
    count_time("families", seconds);
}

void Results::commit(std::unique_ptr<Store> store, bool complete) {
    double seconds = 0;
    {
        const Stopwatch stopwatch(seconds);
        store->add(members_);
        store->add(tables_.identities());
        store->commit(summary_, complete);
        store.reset();
    }
    count_time("store", seconds);
    if (report_) {
        seconds = 0;
        {
            const Stopwatch stopwatch(seconds);
            draft_report(std::array{folder_.draft(store_name)}, folder_);
        }
        count_time("report", seconds);
    }
    write_file(folder_.draft(summary_name), summary_json(provenance_, header_, summary_));
    folder_.commit();
    watcher_.finished(summary_);
}

}  // namespace hd
