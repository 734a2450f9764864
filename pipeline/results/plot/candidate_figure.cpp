#include <spdlog/fmt/fmt.h>
#include <spdlog/fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "pipeline/results/plot/axes.hpp"
#include "pipeline/results/plot/labels.hpp"
#include "pipeline/results/plot/run_figures.hpp"
#include "pipeline/results/tables/tables.hpp"
#include "pipeline/search/score/background.hpp"

namespace hd::plot {
namespace {

using report::Image;

constexpr double figure_width = 270, figure_height = 407;
constexpr double panel_left = 43, panel_width = 182, panel_gap = 5;
constexpr double panels_top = 71, panels_bottom = figure_height - 29;
/// What the panel of the sweep as it was recorded adds.
constexpr double recorded_height = 124;

std::string trust_in_words(const Candidate& c) {
    std::vector<std::string> parts;
    if (c.features.score >= 0) parts.push_back(fmt::format("score {:.3f}", c.features.score));
    if (c.false_per_hour >= 0) parts.push_back(false_rate_text(c) + " false/h");
    if (c.fetch >= 0) parts.push_back(fmt::format("FETCH {:.2f}", c.fetch));
    if (!c.label.empty()) parts.push_back(c.label);
    return fmt::to_string(fmt::join(parts, ",  "));
}

void draw_caption(Figure& figure, const report::Observation& observation, const report::Row& row) {
    const Candidate& c = row.candidate;
    const std::string file = std::filesystem::path(observation.header.file).filename().string();
    const std::string verdict = !row.accepted()                 ? ", rejected: " + c.reason
                                : row.identity.source().empty() ? ""
                                                                : ", " + row.identity.source();
    const std::string& source = observation.header.source_name;
    constexpr double left = 5, room = figure_width - 2 * left;
    figure.text({left, 13}, fmt::format("{}{}candidate {}{}", file, file.empty() ? "" : ", ", c.id, verdict),
                {.size = 9, .most_width = room});
    const std::array lines = {
        fmt::format("S/N {:.1f},  DM {} pc cm⁻³,  width {:.4g} ms", c.snr, with_error(c.dm, c.dm_error),
                    1e3 * c.width_s),
        fmt::format("{:.5f} s,  MJD {} (highest channel)", c.time_s, format_mjd(observation.header.start, c.time_s)),
        fmt::format("{}{}beam {},  {:.1f}–{:.1f} MHz", source, source.empty() ? "" : ",  ", observation.header.beam,
                    c.freq_low_mhz, c.freq_high_mhz),
        trust_in_words(c)};
    double baseline = 16;
    for (const std::string& line : lines)
        figure.text({left, baseline += 11.5}, line, {.size = 7.5, .most_width = room});
}

void draw_profile(Figure& figure, const Box& box, const Axis& time, const Candidate& candidate,
                  const std::vector<float>& profile) {
    const auto [least, greatest] = std::ranges::minmax(profile);
    const Axis level = around(least, greatest, "S/N");
    Axes axes(figure, box, time, level);
    axes.shade({-500 * candidate.width_s, level.low}, {500 * candidate.width_s, level.high}, report::categories[0],
               0.18);
    const double step = (time.high - time.low) / static_cast<double>(profile.size());
    std::vector<Point> steps;
    for (const float value : profile) {
        const double start = steps.empty() ? time.low : steps.back().x;
        steps.insert(steps.end(), {{start, value}, {start + step, value}});
    }
    axes.line(steps, {.width = 0.7});
    axes.finish();
}

Axes draw_picture(Figure& figure, const Box& box, const Axis& time, const std::string& label, const Image& image,
                  const std::string& key) {
    Axes axes(figure, box, time, {image.edges.front(), image.edges.back(), label});
    axes.image(image, report::brightness);
    colour_bar(figure, {box.right() + 5, box.top, 6, box.height}, {image.low, image.high, key}, report::brightness);
    return axes;
}

void draw_recorded(Figure& figure, const report::CandidateImages& images) {
    const Image& image = images.recorded;
    const Box box{panel_left, figure_height + panel_gap, panel_width, recorded_height - panel_gap - 29};
    const Axis time{image.left, image.right, "Time as recorded, uncleaned (ms)"};
    Axes axes = draw_picture(figure, box, time, frequency_label, image, "S/N of a cell");
    for (const double shift : {-images.aside_ms, images.aside_ms}) {
        std::vector<Point> points;
        points.reserve(image.edges.size());
        for (std::size_t i = 0; i < image.edges.size(); ++i)
            points.push_back({images.sweep_ms[i] + shift, image.edges[i]});
        axes.line(points, {.colour = 0xffffff, .width = 0.4, .dashed = true});
    }
    axes.finish();
}

}  // namespace

void draw_candidate(const std::filesystem::path& path, double dpi, const report::Observation& observation,
                    const report::Row& row, const report::CandidateImages& images) {
    const bool has_recorded = !images.recorded.levels.empty();
    Figure figure(path, figure_width, figure_height + (has_recorded ? recorded_height : 0), dpi);
    if (has_recorded) draw_recorded(figure, images);
    draw_caption(figure, observation, row);
    const Image& spectrum = images.spectrum;
    const Axis inner{.low = spectrum.left, .high = spectrum.right, .numbered = false};
    const Axis outer{spectrum.left, spectrum.right, "Time from the centre of the pulse (ms)"};
    const bool has_dms = !images.dm_time.levels.empty();

    const Box top{panel_left, panels_top, panel_width, 56};
    draw_profile(figure, top, inner, row.candidate, images.profile);

    const double middle_top = top.bottom() + panel_gap;
    const Box middle{panel_left, middle_top, panel_width, has_dms ? 132 : panels_bottom - middle_top};
    Axes axes = draw_picture(figure, middle, has_dms ? inner : outer, frequency_label, spectrum, "S/N of a cell");
    axes.shade({spectrum.left, row.candidate.freq_low_mhz},
               {std::lerp(spectrum.left, spectrum.right, 0.012), row.candidate.freq_high_mhz}, report::categories[3],
               1);
    axes.finish();

    if (has_dms) {
        const Box bottom{panel_left, middle.bottom() + panel_gap, panel_width,
                         panels_bottom - middle.bottom() - panel_gap};
        draw_picture(figure, bottom, outer, dm_label, images.dm_time, "S/N of the boxcar").finish();
    }
    figure.save();
}

}  // namespace hd::plot
