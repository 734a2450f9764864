#include <spdlog/fmt/fmt.h>

#include <algorithm>
#include <cmath>
#include <ranges>
#include <set>

#include "pipeline/results/plot/axes.hpp"
#include "pipeline/results/plot/run_figures.hpp"
#include "pipeline/results/report/band_images.hpp"

namespace hd::plot {
namespace {

using report::Row;
using report::ShownRuns;

constexpr double overview_width = 540;
constexpr Box sky_box{46, 52, 280, 150};
constexpr Box map_box{396, sky_box.top, 136, sky_box.height};
constexpr Box mask_box{sky_box.left, sky_box.bottom() + 52, sky_box.width, 104};
constexpr Box bandpass_box{map_box.left, mask_box.top, map_box.width, mask_box.height};
constexpr Colour soft = 0x5b6673;

Box key_beside(const Box& box) { return {box.right() + 5, box.top, 6, box.height}; }

/// The least and the greatest of `value`; 1 if there are no rows.
std::pair<double, double> extremes(std::span<const Row> rows, const auto& value) {
    if (rows.empty()) return {1, 1};
    const auto [least, greatest] = std::ranges::minmax(rows | std::views::transform(value));
    return {least, greatest};
}

/// Marks each candidate, the best on top. One that a better one would hide is left out, which bounds a file's size.
void scatter(Axes& axes, const ShownRuns& runs, const auto& point_of, const auto& colour_of) {
    constexpr double grain = 1.5;  // points
    std::set<std::pair<long, long>> taken;
    std::vector<const Row*> drawn;
    for (const Row& row : runs.rows) {
        const Point place = axes.place(point_of(row));
        if (taken.emplace(std::lround(place.x / grain), std::lround(place.y / grain)).second) drawn.push_back(&row);
    }
    for (const Row* row : std::views::reverse(drawn)) {
        const std::array point = {point_of(*row)};
        const double radius = std::min(1.6 + 0.7 * std::log2(std::max(row->candidate.snr / 7.0, 1.0)), 5.5);
        if (row->accepted()) {
            axes.points(point, radius + 0.3, report::ink);
            axes.points(point, radius, colour_of(*row));
        } else {
            axes.points(point, 1.7, colour_of(*row), 1, Mark::cross);
        }
    }
    if (runs.rows.empty()) axes.note({0.5, 0.5}, "No candidates", {.across = 0.5, .up = 0.5, .colour = soft});
}

void draw_caption(Figure& figure, const ShownRuns& runs) {
    Summary total;
    bool complete = true;
    for (const report::Observation& observation : runs.observations) {
        const Summary& own = observation.summary;
        total.accepted += own.accepted;
        total.rejected += own.rejected;
        total.seconds_read += own.seconds_read;
        total.seconds_searched += own.seconds_searched;
        total.masked_share += own.masked_share * own.seconds_read;
        complete = complete && observation.complete;
    }
    const Header& header = runs.observations.front().header;
    std::string title = std::filesystem::path(header.file).filename().string();
    if (!header.source_name.empty()) title += (title.empty() ? "" : ", ") + header.source_name;
    if (runs.observations.size() > 1) title = fmt::format("{} observations", runs.observations.size());
    std::string facts = fmt::format("{} accepted (●), {} rejected (×)", total.accepted, total.rejected);
    if (total.accepted + total.rejected > std::ssize(runs.rows)) facts += fmt::format(", {} shown", runs.rows.size());
    if (total.seconds_read > 0) {
        facts += fmt::format(";  {:.6g} s searched, {:.3g} % masked", total.seconds_searched,
                             100 * total.masked_share / total.seconds_read);
    }
    figure.text({sky_box.left, 15}, title, {.size = 10, .most_width = map_box.right() - sky_box.left});
    figure.text({sky_box.left, 28}, facts + (complete ? "" : ";  unfinished"), {.colour = soft});
}

void draw_sky(Figure& figure, const ShownRuns& runs, const report::Limits& limits, const Axis& time) {
    Axis dm = around(limits.dm_low, limits.dm_high, dm_label);
    if (limits.log_dm) dm = {limits.dm_low / 1.3, limits.dm_high * 1.3, dm_label, true};
    const auto width_ms = [](const Row& row) { return std::max(1e3 * row.candidate.width_s, 1e-3); };
    const std::span<const Row> accepted(runs.rows.begin(), std::ranges::partition_point(runs.rows, &Row::accepted));
    const auto [narrowest, widest] = extremes(accepted, width_ms);
    const Axis width{narrowest / 1.5, widest * 1.5, "Width (ms)", true};
    Axes axes(figure, sky_box, time, dm);
    for (std::size_t i = 1; i < runs.sessions.size(); ++i)
        axes.shade({runs.sessions[i - 1].end_s, dm.low}, {runs.sessions[i].first_s, dm.high}, report::blank, 1);
    for (const auto& [place_s, date] : runs.session_ticks()) {
        const Point foot{axes.place({place_s, dm.low}).x, sky_box.bottom()};
        figure.line(std::array{foot, Point{foot.x, foot.y + 3}});
        figure.text({foot.x, foot.y + 11}, date, {.size = 5.5, .across = 0.5});
    }
    scatter(
        axes, runs, [&](const Row& row) { return Point{runs.place_s(row), std::max(row.candidate.dm, limits.dm_low)}; },
        [&](const Row& row) {
            const double share = std::log(width_ms(row) / width.low) / std::log(width.high / width.low);
            return row.accepted() ? blend(report::brightness, share) : report::muted;
        });
    axes.finish("Candidates, larger for higher S/N");
    if (!accepted.empty()) colour_bar(figure, key_beside(sky_box), width, report::brightness);
}

void draw_map(Figure& figure, const ShownRuns& runs) {
    const auto side = [&](float FamilyMember::* field, const char* label) {
        const auto [least, greatest] = extremes(runs.rows, [&](const Row& row) { return row.member.*field; });
        Axis axis = around(least, greatest, label);
        axis.ticked = false;
        return axis;
    };
    const std::vector<std::int32_t> families = runs.main_families();
    Axes axes(figure, map_box, side(&FamilyMember::map_x, "t-SNE 1"), side(&FamilyMember::map_y, "t-SNE 2"));
    scatter(
        axes, runs, [](const Row& row) { return Point{row.member.map_x, row.member.map_y}; },
        [&](const Row& row) {
            const auto found = std::ranges::find(families, row.member.family);
            return found == families.end() ? report::muted : report::categories[found - families.begin()];
        });
    axes.finish("Families");
    Point key{map_box.left + 3, map_box.bottom() + 21};
    for (std::size_t i = 0; i < families.size(); ++i) {
        const std::string number = std::to_string(families[i]);
        figure.mark(key, Mark::disc, 2.2, report::categories[i]);
        figure.text({key.x + 3.5, key.y}, number, {.size = 6.5, .up = 0.5});
        key.x += 10.5 + 4 * static_cast<double>(number.size());
    }
}

void draw_band(Figure& figure, const report::Observation& observation, const Axis& time) {
    const report::BandImages band_images(observation);
    Axes mask(figure, mask_box, time, {observation.low_mhz, observation.high_mhz, frequency_label});
    mask.image(band_images.mask, report::shade);
    mask.finish("Mask");
    colour_bar(figure, key_beside(mask_box), {0, 1, "Masked share"}, report::shade);

    std::vector<Point> points;
    double least = HUGE_VAL;
    double greatest = -HUGE_VAL;
    for (std::size_t i = 0; i < band_images.level.size(); ++i) {
        points.push_back({band_images.level[i], band_images.freq_mhz[i]});
        least = std::fmin(least, points.back().x);
        greatest = std::fmax(greatest, points.back().x);
    }
    if (least > greatest) return;
    Axes bandpass(figure, bandpass_box, around(least, greatest, "Mean level (units of the data)"),
                  {.low = observation.low_mhz, .high = observation.high_mhz, .numbered = false});
    bandpass.line(points, {.width = 0.6});
    bandpass.finish("Bandpass");
}

}  // namespace

void draw_overview(const std::filesystem::path& path, double dpi, const ShownRuns& runs) {
    const bool with_band = runs.observations.size() == 1 && runs.observations.front().channels > 0;
    Figure figure(path, overview_width, (with_band ? mask_box : sky_box).bottom() + 31, dpi);
    const report::Limits limits = runs.limits();
    Axis time{limits.first_s, limits.end_s, runs.time_title()};
    if (!with_band || time.high <= time.low) time = around(time.low, time.high, time.label);
    if (runs.sessions.size() > 1) {  // the sessions' dates take the place of its numbers
        time.ticked = false;
        figure.text({sky_box.left + sky_box.width / 2, sky_box.bottom() + 24}, std::exchange(time.label, {}),
                    {.across = 0.5});
    }
    draw_caption(figure, runs);
    draw_sky(figure, runs, limits, time);
    draw_map(figure, runs);
    if (with_band) draw_band(figure, runs.observations.front(), time);
    figure.save();
}

}  // namespace hd::plot
