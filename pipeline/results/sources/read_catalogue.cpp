// A psrcat database has a line for each parameter, and one that begins with @ after each pulsar.
// A table has a line of names, and then a row for each source.

#include <spdlog/spdlog.h>

#include <map>

#include "pipeline/base/text/text.hpp"
#include "pipeline/input/files/checks.hpp"
#include "pipeline/results/foreign/foreign_layout.hpp"
#include "pipeline/results/sources/catalogue.hpp"

namespace hd {
namespace {

using namespace input;

enum class Field : std::uint8_t { name, ra, dec, ecliptic_longitude, ecliptic_latitude, dm, radius };

/// In lower case, with only their letters and digits. Where two give one field, the earlier here wins.
constexpr auto field_names = std::to_array<std::pair<std::string_view, Field>>({
    {"name", Field::name},
    {"psrb", Field::name},
    {"psrj", Field::name},
    {"jname", Field::name},
    {"tnsname", Field::name},
    {"sourcename", Field::name},
    {"source", Field::name},
    {"radeg", Field::ra},
    {"rajd", Field::ra},
    {"ra", Field::ra},
    {"raj", Field::ra},
    {"rahms", Field::ra},
    {"raj2000", Field::ra},
    {"decdeg", Field::dec},
    {"decjd", Field::dec},
    {"dec", Field::dec},
    {"decj", Field::dec},
    {"decdms", Field::dec},
    {"decj2000", Field::dec},
    {"elong", Field::ecliptic_longitude},
    {"elat", Field::ecliptic_latitude},
    {"dm", Field::dm},
    {"dmpccm3", Field::dm},
    {"radiusdeg", Field::radius},
});

constexpr double obliquity_deg = 23.4392911;

std::string plain(std::string_view name) {
    std::string text = lower_case(name);
    std::erase_if(text, [](char c) { return !is_letter(c) && !is_digit(c); });
    return text;
}

/// The place in field_names; its size for any other name.
std::size_t rank_of(std::string_view name) {
    return std::ranges::find(field_names, plain(name), [](const auto& known) { return known.first; }) -
           field_names.begin();
}

bool is_absent(std::string_view text) {
    constexpr auto marks = std::to_array<std::string_view>({"", "*", "-", "--", "nan", "na", "n/a", "none", "null"});
    return std::ranges::count(marks, lower_case(text)) > 0;
}

/// Turns 5h34m32s, 22°00'52" and the like into parts between colons.
std::string with_colons(std::string_view text) {
    std::string out = lower_case(text);
    const auto replace = [&](std::string_view from, std::string_view to) {
        for (auto at = out.find(from); at != std::string::npos; at = out.find(from, at))
            out.replace(at, from.size(), to);
    };
    replace("\u2212", "-");
    replace(",", ".");
    for (const char* mark : {"h", "d", "m", "s", "'", "\"", "\u00b0", "\u2032", "\u2033"}) replace(mark, ":");
    return out;
}

class CatalogueReader {
public:
    explicit CatalogueReader(std::string file) : file_(std::move(file)) {}

    void add_line(std::string_view line, std::int64_t number) {
        line_ = number;
        const std::string_view text = trim(line);
        if (text.find_first_not_of(" \t,;|\"-") == std::string_view::npos) return;
        if (columns_.empty() && !is_database_) {
            if (read_names(line)) return;
            const std::string key = lower_case(words(text).front());
            is_database_ = key == "psrj" || key == "psrb";
        }
        if (text.starts_with('#') || text == names_) return;
        if (is_database_) add_parameter(text);
        if (!columns_.empty()) add_row(line);
    }

    std::vector<KnownSource> finish() {
        end_source();
        if (!is_database_ && columns_.empty()) {
            refuse(file_, "this is not a catalogue. Give a psrcat database, or name the columns name, ra, dec and dm.");
        }
        if (incomplete_ > 0) {
            spdlog::info("{}: {} sources; {} more lack a DM or a position.", file_, sources_.size(), incomplete_);
        }
        return std::move(sources_);
    }

private:
    struct Value {
        std::size_t rank;
        std::string text;
        std::int64_t line;
    };

    /// Whether this is the line that names a table's columns.
    bool read_names(std::string_view line) {
        for (const char separator : {'\t', ';', '|', ',', ' '}) {
            // Between blanks, a comment's mark is no column.
            const bool marked = separator == ' ' && line.starts_with('#');
            split_fields(line.substr(marked ? 1 : 0), separator, cells_);
            std::vector<std::size_t> ranks;
            std::ranges::transform(cells_, std::back_inserter(ranks), rank_of);
            const auto has = [&](Field field) {
                return std::ranges::any_of(ranks, [&](std::size_t rank) {
                    return rank < field_names.size() && field_names[rank].second == field;
                });
            };
            if (!has(Field::name) || !has(Field::ra) || !has(Field::dec) || !has(Field::dm)) continue;
            for (const std::size_t rank : ranks) {
                if (rank < field_names.size() && std::ranges::count(ranks, rank) > 1)
                    refuse(place(line_), "two columns are named {}. Remove one.", field_names[rank].first);
            }
            columns_ = std::move(ranks);
            separator_ = separator;
            names_ = trim(line);
            return true;
        }
        return false;
    }

    void add_parameter(std::string_view text) {
        if (text.starts_with('@')) return end_source();
        const auto parts = words(text);
        const std::size_t rank = rank_of(parts.front());
        if (parts.size() < 2 || rank == field_names.size()) return;
        if (const Value* earlier = find(field_names[rank].second);
            earlier != nullptr && earlier->rank == rank && field_names[rank].second == Field::name) {
            refuse(place(line_), "a second {} begins. End each pulsar with a line that begins with @.", parts.front());
        }
        set(rank, parts[1]);
    }

    void add_row(std::string_view line) {
        if (std::ranges::count(line, '"') % 2 != 0)
            refuse(place(line_), "a double quote is not closed. Keep each row on one line, and angles like 22:00:52.");
        split_fields(line, separator_, cells_);
        if (cells_.size() > columns_.size() || (separator_ == ' ' && cells_.size() < columns_.size())) {
            refuse(place(line_), "the row has {} fields, but {} columns are named. Correct it, or quote a field.",
                   cells_.size(), columns_.size());
        }
        for (std::size_t i = 0; i < cells_.size(); ++i) {
            if (columns_[i] < field_names.size()) set(columns_[i], cells_[i]);
        }
        if (find(Field::name) == nullptr && std::ranges::any_of(cells_, [](auto c) { return c.starts_with('('); }))
            values_.clear();  // a line of units
        end_source();
    }

    void set(std::size_t rank, std::string_view text) {
        const Field field = field_names[rank].second;
        const Value* earlier = find(field);
        const bool absent = field == Field::name ? text.empty() || text == "*" : is_absent(text);
        if (!absent && (earlier == nullptr || rank < earlier->rank)) values_[field] = {rank, std::string(text), line_};
    }

    [[nodiscard]] const Value* find(Field field) const {
        const auto found = values_.find(field);
        return found == values_.end() ? nullptr : &found->second;
    }

    [[nodiscard]] std::string place(std::int64_t line) const { return fmt::format("{}:{}", file_, line); }

    [[noreturn]] void refuse_value(const Value& value, std::string_view wanted) const {
        refuse(place(value.line), "{} is '{}', but must be {}. Correct or remove it.", field_names[value.rank].first,
               printable(value.text), wanted);
    }

    [[nodiscard]] double number(const Value& value, double low, double high) const {
        const auto number = field_number(value.text, separator_);
        if (number && *number >= low && *number <= high) return *number;
        refuse_value(value, fmt::format("a number from {} to {}", low, high));
    }

    [[nodiscard]] double angle(const Value& value) const {
        const bool is_ra = field_names[value.rank].second == Field::ra;
        const std::string_view column = field_names[value.rank].first;
        const std::string text = with_colons(value.text);
        const auto parts = words(text, ": ");
        const bool in_degrees = value.text.find_first_of("dD\xb0") != std::string::npos;
        std::optional<double> degrees;
        if (parts.size() > 1) {
            degrees = is_ra ? right_ascension_deg(text) : declination_deg(text);
            if (is_ra && in_degrees) degrees.reset();
        } else if (!parts.empty()) {
            degrees = to_number(parts.front());
            const bool of_hours = column == "raj" || column == "rahms";
            const bool in_hours = (of_hours && is_database_) || value.text.find_first_of("hH") != std::string::npos;
            if (of_hours && !in_hours) refuse_value(value, "hh:mm:ss, or degrees in a column named ra_deg");
            if (degrees && is_ra && in_hours) *degrees *= 15;
        }
        if (degrees && (is_ra ? *degrees >= 0 && *degrees <= 360 : std::abs(*degrees) <= 90)) return *degrees;
        refuse_value(value, is_ra ? "hh:mm:ss, or 0 to 360 degrees" : "dd:mm:ss, or -90 to 90 degrees");
    }

    [[nodiscard]] std::optional<Direction> position() const {
        const Value* ra = find(Field::ra);
        const Value* dec = find(Field::dec);
        if (ra != nullptr && dec != nullptr) return direction(angle(*ra), angle(*dec));
        const Value* longitude = find(Field::ecliptic_longitude);
        const Value* latitude = find(Field::ecliptic_latitude);
        if (longitude == nullptr || latitude == nullptr) return {};
        const auto [x, y, z] = direction(number(*longitude, -360, 360), number(*latitude, -90, 90));
        const double cosine = std::cos(obliquity_deg * radians_per_degree);
        const double sine = std::sin(obliquity_deg * radians_per_degree);
        return Direction{x, y * cosine - z * sine, y * sine + z * cosine};
    }

    void end_source() {
        if (values_.empty()) return;
        const std::optional<Direction> where = position();
        const Value* name = find(Field::name);
        const Value* dm = find(Field::dm);
        const Value* radius = find(Field::radius);
        if (!where || dm == nullptr) {
            ++incomplete_;
        } else if (name == nullptr) {
            refuse(place(dm->line), "this source has no name. Give it one.");
        } else {
            sources_.push_back(
                {unquoted(name->text), *where, number(*dm, 0, 1e5), radius != nullptr ? number(*radius, 0, 180) : 0});
        }
        values_.clear();
    }

    static std::string unquoted(std::string text) {
        for (auto at = text.find("\"\""); at != std::string::npos; at = text.find("\"\"", at + 1)) text.erase(at, 1);
        return text;
    }

    std::string file_;
    std::int64_t line_ = 0;
    bool is_database_ = false;
    std::vector<std::size_t> columns_;  ///< a table's, as ranks
    char separator_ = ' ';
    std::string names_;
    std::vector<std::string_view> cells_;
    std::map<Field, Value> values_;  ///< of the source at hand
    std::vector<KnownSource> sources_;
    std::int64_t incomplete_ = 0;
};

}  // namespace

std::vector<KnownSource> read_catalogue(const std::filesystem::path& path) {
    CatalogueReader reader(path.string());
    for_each_line(File(path), [&](std::string_view line, std::int64_t number) { reader.add_line(line, number); });
    return reader.finish();
}

}  // namespace hd
