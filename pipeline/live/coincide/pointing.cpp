#include "pipeline/live/coincide/pointing.hpp"

#include <algorithm>

#include "pipeline/base/text/refuse.hpp"
#include "pipeline/base/text/table.hpp"
#include "pipeline/base/text/text.hpp"

namespace hd::beams {
namespace {

using namespace input;

constexpr double same_deg = 1.0 / 3600;
/// Further positions do not change the spacing.
constexpr std::size_t most_positions = 4096;

/// A pair of columns that give a position. The names are plain.
struct Axes {
    std::string_view x, y;
    double degrees = 1;
};
constexpr auto known_axes = std::to_array<Axes>({{"radeg", "decdeg"},
                                                 {"ra", "dec"},
                                                 {"xdeg", "ydeg"},
                                                 {"xarcmin", "yarcmin", 1.0 / 60},
                                                 {"xarcsec", "yarcsec", same_deg}});

double angle_deg(const TableRow& row, ColumnIndex column, const Axes& axes, bool is_x) {
    std::optional<double> angle = row.try_number(column);
    if (angle) *angle *= axes.degrees;
    if (!angle && axes.x == "ra") angle = (is_x ? right_ascension_deg : declination_deg)(row.text(column));
    if (angle && std::abs(*angle) <= (is_x ? 360 : 90)) return *angle;
    row.refuse_field(column, is_x ? axes.x : axes.y, "a position");
}

}  // namespace

void Pointing::add(const Direction& position) {
    if (positions_.size() == most_positions) return;
    std::vector<double> apart;
    for (const Direction& other : positions_) {
        if (apart.emplace_back(separation_deg(position, other)) < same_deg) return;
    }
    for (std::size_t i = 0; i < apart.size(); ++i) nearest_deg_[i] = std::min(nearest_deg_[i], apart[i]);
    positions_.push_back(position);
    nearest_deg_.push_back(apart.empty() ? HUGE_VAL : std::ranges::min(apart));
    if (apart.empty()) return;
    std::vector<double> ordered = nearest_deg_;
    const auto median = ordered.begin() + std::ssize(ordered) / 2;
    std::ranges::nth_element(ordered, median);
    spacing_deg_ = *median;
}

std::map<int, Position> read_positions(const std::filesystem::path& path) {
    constexpr std::string_view needs =
        "Give a row for each beam, under a line of names: beam, and ra_deg and dec_deg, or x_arcmin and y_arcmin.";
    Axes axes;
    ColumnIndex beam, x, y;
    const auto find_columns = [&](const TableHead& head) {
        beam = head.find({"beam"});
        return beam && std::ranges::any_of(known_axes, [&](const Axes& known) {
                   axes = known;
                   x = head.find({axes.x});
                   y = head.find({axes.y});
                   return x && y;
               });
    };
    std::map<int, Position> positions;
    const auto add_row = [&](const TableRow& row) {
        const std::string_view label = row.text(beam);
        if (std::ranges::none_of(label, is_digit) || label.starts_with('-'))
            row.refuse_field(beam, "beam", "the number of a beam");
        const Position position{angle_deg(row, x, axes, true), angle_deg(row, y, axes, false),
                                axes.x.starts_with("ra")};
        if (!positions.emplace(beam_number(label), position).second)
            refuse(row.place(), "beam {} is listed twice. Remove one of its rows.", beam_number(label));
    };
    if (read_table(path, needs, find_columns, add_row) != TableFound::table || positions.empty())
        refuse(path.string(), "no beam is listed. {}", needs);
    return positions;
}

}  // namespace hd::beams
