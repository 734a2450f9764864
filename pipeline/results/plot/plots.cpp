#include <spdlog/spdlog.h>
#include <tbb/parallel_for.h>

#include <algorithm>
#include <limits>

#include "hd/error.hpp"
#include "hd/report.hpp"
#include "pipeline/results/plot/labels.hpp"
#include "pipeline/results/plot/run_figures.hpp"
#include "pipeline/results/tables/chosen_ids.hpp"
#include "pipeline/results/tables/folder.hpp"

namespace hd {
namespace {

using report::ShownRuns;

/// Candidates whose pictures are in memory at once.
constexpr std::size_t batch = 512;

void check(const PlotOptions& options) {
    plot::check_format(options.format, options.dpi);
    if (options.best < 0) throw ConfigError(fmt::format("Cannot draw the best {}. Give 0 or more.", options.best));
}

std::vector<std::size_t> choose_rows(const ShownRuns& runs, const PlotOptions& options, ChosenIds& ids) {
    std::vector<std::size_t> rows;
    if (ids.empty()) {
        const auto most = static_cast<std::size_t>(options.best);
        rows = runs.best(true, most);
        if (options.rejected) std::ranges::copy(runs.best(false, most), std::back_inserter(rows));
        if (most > 0 && most < runs.rows.size() && runs.rows[most].accepted())
            spdlog::info("Drawing the best {} of the accepted candidates; --best draws more.", most);
        return rows;
    }
    for (std::size_t i = 0; i < runs.rows.size(); ++i) {
        if (ids.take(runs.rows[i].observation, runs.rows[i].candidate.id)) rows.push_back(i);
    }
    ids.check_taken();
    return rows;
}

std::string name_of(const ShownRuns& runs, const report::Row& row, const std::string& format) {
    std::string own = fmt::format("candidate-{:06}.{}", row.candidate.id, format);
    if (runs.observations.size() == 1) return own;
    return plot::name_among(row.observation, runs.observations[row.observation].header.file, own);
}

}  // namespace

std::vector<std::string> write_plots(std::span<const std::filesystem::path> stores, const Destination& destination,
                                     const PlotOptions& options) {
    check(options);
    ChosenIds ids(options.ids, options.named_ids, stores);
    const bool needs_all = !ids.empty() || options.rejected || std::cmp_greater(options.best, ShownRuns::usual_rows);
    const ShownRuns runs(stores, needs_all ? std::numeric_limits<std::size_t>::max() : ShownRuns::usual_rows,
                         options.ranking, options.hide_known);
    std::vector<std::size_t> rows = choose_rows(runs, options, ids);
    const std::size_t unmeasured =
        std::erase_if(rows, [&](std::size_t i) { return runs.rows[i].candidate.event == 0; });
    if (unmeasured > 0) spdlog::info("{} of the candidates were not measured, and have no pictures.", unmeasured);

    std::vector<std::string> names(rows.size());
    std::ranges::transform(rows, names.begin(),
                           [&](std::size_t i) { return name_of(runs, runs.rows[i], options.format); });
    const bool with_overview = ids.empty();
    if (with_overview) names.push_back("overview." + options.format);
    if (names.empty()) throw InputError("There is nothing to draw. `hodr report` lists such candidates.");

    const std::vector<std::string_view> views(names.begin(), names.end());
    ResultFolder folder(destination, views);
    for (std::size_t first = 0; first < rows.size(); first += batch) {
        const auto some = std::span(rows).subspan(first, std::min(batch, rows.size() - first));
        const std::vector<report::CandidateImages> all_images = report::candidate_images(runs, some);
        tbb::parallel_for(std::size_t{0}, some.size(), [&](std::size_t i) {
            const report::Row& row = runs.rows[some[i]];
            const report::Observation& observation = runs.observations[row.observation];
            if (all_images[i].spectrum.levels.empty()) return;
            plot::draw_candidate(folder.draft(names[first + i]), options.dpi, observation, row, all_images[i]);
        });
    }
    if (with_overview) plot::draw_overview(folder.draft(names.back()), options.dpi, runs);
    std::vector<std::string> drawn;
    std::ranges::copy_if(names, std::back_inserter(drawn),
                         [&](const auto& name) { return std::filesystem::exists(folder.draft(name)); });
    if (drawn.empty()) throw InputError("The store keeps no pictures of these candidates. Choose others.");
    if (drawn.size() < names.size()) {
        spdlog::info("{} of the candidates have no pictures, since hodr ingest keeps only some at one DM.",
                     names.size() - drawn.size());
    }
    folder.commit();
    return drawn;
}

}  // namespace hd
