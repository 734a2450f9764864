#include "pipeline/live/coincide/pointing.hpp"

#include <algorithm>

#include "pipeline/base/text/text.hpp"
#include "pipeline/input/files/checks.hpp"
#include "pipeline/results/foreign/foreign_layout.hpp"

namespace hd::beams {
namespace {

using namespace input;

constexpr double same_deg = 1.0 / 3600;
/// Further positions do not change the spacing.
constexpr std::size_t most_positions = 4096;

/// A pair of columns that give a position. The names are in lower case, with only their letters.
struct Axes {
    std::string_view x, y;
    double degrees = 1;
};
constexpr auto known_axes = std::to_array<Axes>({{"radeg", "decdeg"},
                                                 {"ra", "dec"},
                                                 {"xdeg", "ydeg"},
                                                 {"xarcmin", "yarcmin", 1.0 / 60},
                                                 {"xarcsec", "yarcsec", same_deg}});

class PositionReader {
public:
    explicit PositionReader(std::string name) : name_(std::move(name)) {}

    void add_line(std::string_view line, std::int64_t number) {
        place_ = fmt::format("{}:{}", name_, number);
        line = trim(line);
        if (line.find_first_not_of(" \t,;|\"") == std::string_view::npos) return;
        const bool is_comment = line.starts_with('#');
        if (axes_ == nullptr) return find_columns(line.substr(is_comment ? 1 : 0));
        if (!is_comment) add_row(line);
    }

    std::map<int, Position> finish() {
        if (positions_.empty()) {
            refuse(name_,
                   "no beam is listed. Give a row for each, under a line of names: beam, and ra_deg and dec_deg, or "
                   "x_arcmin and y_arcmin.");
        }
        return std::move(positions_);
    }

private:
    void find_columns(std::string_view line) {
        for (const char separator : {',', ';', '\t', '|', ' '}) {
            split_fields(line, separator, fields_);
            std::vector<std::string> names;
            for (const std::string_view field : fields_) {
                std::erase_if(names.emplace_back(lower_case(field)), [](char c) { return !is_letter(c); });
            }
            const auto column = [&](std::string_view name) {
                return static_cast<std::size_t>(std::ranges::find(names, name) - names.begin());
            };
            for (const Axes& axes : known_axes) {
                columns_ = {column("beam"), column(axes.x), column(axes.y)};
                if (std::ranges::max(columns_) == names.size()) continue;
                axes_ = &axes;
                separator_ = separator;
                width_ = names.size();
                return;
            }
        }
    }

    [[nodiscard]] double angle_deg(std::string_view field, bool is_x) const {
        std::optional<double> angle = field_number(field, separator_);
        if (angle) *angle *= axes_->degrees;
        if (!angle && axes_->x == "ra") angle = is_x ? right_ascension_deg(field) : declination_deg(field);
        if (angle && std::abs(*angle) <= (is_x ? 360 : 90)) return *angle;
        refuse(place_, "'{}' is not a position. Correct it.", printable(field));
    }

    void add_row(std::string_view line) {
        split_fields(line, separator_, fields_);
        if (fields_.size() <= std::ranges::max(columns_) || fields_.size() > width_) {
            refuse(place_, "the row has {} fields, but the table has {}. Correct it.", fields_.size(), width_);
        }
        const std::string_view label = fields_[columns_[0]];
        if (std::ranges::none_of(label, is_digit) || label.starts_with('-')) {
            refuse(place_, "'{}' is not the number of a beam. Correct or remove the row.", printable(label));
        }
        const Position position{.x_deg = angle_deg(fields_[columns_[1]], true),
                                .y_deg = angle_deg(fields_[columns_[2]], false),
                                .on_sky = axes_->x.starts_with("ra")};
        if (!positions_.emplace(beam_number(label), position).second) {
            refuse(place_, "beam {} is listed twice. Remove one of its rows.", beam_number(label));
        }
    }

    std::string name_, place_;
    const Axes* axes_ = nullptr;
    char separator_ = ',';
    std::array<std::size_t, 3> columns_{};
    std::size_t width_ = 0;
    std::vector<std::string_view> fields_;
    std::map<int, Position> positions_;
};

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
    PositionReader reader(path.string());
    for_each_line(File(path), [&](std::string_view line, std::int64_t number) { reader.add_line(line, number); });
    return reader.finish();
}

}  // namespace hd::beams
