// A psrcat database has a line for each parameter, and one that begins with @ after each pulsar.
// A table has a line of names, and then a row for each source.

#include <spdlog/spdlog.h>

#include <map>

#include "pipeline/base/text/refuse.hpp"
#include "pipeline/base/text/table.hpp"
#include "pipeline/base/text/text.hpp"
#include "pipeline/results/sources/catalogue.hpp"

namespace hd {
namespace {

using namespace input;

enum class Field : std::uint8_t { name, ra, dec, ecliptic_longitude, ecliptic_latitude, dm, radius };

/// Plain names. Of those that give one field, the earliest that has a value counts.
const std::map<Field, std::vector<std::string_view>> field_names{
    {Field::name, {"name", "psrb", "psrj", "jname", "repeatername", "tnsname", "sourcename", "source"}},
    {Field::ra, {"radeg", "rajd", "ra", "raj", "rahms", "raj2000"}},
    {Field::dec, {"decdeg", "decjd", "dec", "decj", "decdms", "decj2000"}},
    {Field::ecliptic_longitude, {"elong"}},
    {Field::ecliptic_latitude, {"elat"}},
    {Field::dm, {"dm", "dmpccm3", "dmfitb", "bonsaidm"}},
    {Field::radius, {"radiusdeg"}}};

constexpr double obliquity_deg = 23.4392911;

/// The CHIME/FRB catalogues write -9999.
bool is_absent(Field field, std::string_view text) {
    constexpr auto marks = std::to_array<std::string_view>({"-", "--", "nan", "na", "n/a", "none", "null"});
    if (text.empty() || text == "*" || (text.starts_with("-9999") && to_number(text) == -9999)) return true;
    return field != Field::name && std::ranges::count(marks, lower_case(text)) > 0;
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
    explicit CatalogueReader(const std::filesystem::path& path) : path_(path) {}

    std::vector<KnownSource> read() {
        constexpr std::string_view needs = "Give a psrcat database, or name the columns name, ra, dec and dm.";
        const TableFound found = read_table(
            path_, needs, [&](const TableHead& head) { return find_columns(head); },
            [&](const TableRow& row) { add_row(row); });
        if (found != TableFound::table) {
            for_each_line(File(path_),
                          [&](std::string_view line, std::int64_t number) { add_parameter(line, number); });
            end_source();
            if (sources_.empty()) refuse(path_.string(), "this is not a catalogue of a known layout. {}", needs);
        }
        if (incomplete_ > 0) {
            spdlog::info("{}: {} sources; {} more lack a DM or a position.", path_.string(), sources_.size(),
                         incomplete_);
        }
        return std::move(sources_);
    }

private:
    struct Value {
        std::string text;
        std::optional<double> number;
        std::int64_t line;
    };
    /// A value, and the name that it was given under.
    using Named = std::pair<const std::string, Value>;

    bool find_columns(const TableHead& head) {
        columns_.clear();
        int needed = 0;
        for (const auto& [field, names] : field_names) {
            const std::size_t before = columns_.size();
            for (const std::string_view name : names) {
                if (const ColumnIndex column = head.find({name})) columns_.emplace_back(name, *column);
            }
            if (columns_.size() > before && (field <= Field::dec || field == Field::dm)) ++needed;
        }
        if (needed < 4) return false;
        for (const auto& [name, column] : columns_) head.check_unique(column);
        return true;
    }

    void add_row(const TableRow& row) {
        for (const auto& [name, column] : columns_)
            values_[name] = {std::string(row.text(column)), row.try_number(column), row.line};
        end_source();
    }

    void add_parameter(std::string_view line, std::int64_t number) {
        const auto parts = words(line);
        if (parts.empty() || parts.front().starts_with('#')) return;
        const std::string key = plain_name(parts.front());
        const bool is_name = key == "psrj" || key == "psrb";
        is_database_ = is_database_ || is_name;
        if (parts.front().starts_with('@')) return end_source();
        if (!is_database_ || parts.size() < 2) return;
        const bool is_new = values_.try_emplace(key, std::string(parts[1]), field_number(parts[1], ' '), number).second;
        if (is_name && !is_new)
            refuse(place(number), "a second {} begins. End each pulsar with a line that begins with @.", parts.front());
    }

    [[nodiscard]] const Named* find(Field field) const {
        for (const std::string_view name : field_names.at(field)) {
            const auto found = values_.find(name);
            if (found != values_.end() && !is_absent(field, found->second.text)) return &*found;
        }
        return nullptr;
    }

    [[nodiscard]] std::string place(std::int64_t line) const { return fmt::format("{}:{}", path_.string(), line); }

    [[noreturn]] void refuse_value(const Named& named, std::string_view wanted) const {
        refuse(place(named.second.line), "{} is '{}', but must be {}. Correct or remove it.", named.first,
               printable(named.second.text), wanted);
    }

    [[nodiscard]] double number(const Named& named, double low, double high) const {
        const std::optional<double> number = named.second.number;
        if (number && *number >= low && *number <= high) return *number;
        refuse_value(named, fmt::format("a number from {} to {}", low, high));
    }

    [[nodiscard]] double angle(const Named& named, bool is_ra) const {
        const auto& [column, value] = named;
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
            if (of_hours && !in_hours) refuse_value(named, "hh:mm:ss, or degrees in a column named ra_deg");
            if (degrees && is_ra && in_hours) *degrees *= 15;
        }
        if (degrees && (is_ra ? *degrees >= 0 && *degrees <= 360 : std::abs(*degrees) <= 90)) return *degrees;
        refuse_value(named, is_ra ? "hh:mm:ss, or 0 to 360 degrees" : "dd:mm:ss, or -90 to 90 degrees");
    }

    [[nodiscard]] std::optional<Direction> position() const {
        const Named* ra = find(Field::ra);
        const Named* dec = find(Field::dec);
        if (ra != nullptr && dec != nullptr) return direction(angle(*ra, true), angle(*dec, false));
        const Named* longitude = find(Field::ecliptic_longitude);
        const Named* latitude = find(Field::ecliptic_latitude);
        if (longitude == nullptr || latitude == nullptr) return {};
        const auto [x, y, z] = direction(number(*longitude, -360, 360), number(*latitude, -90, 90));
        const double cosine = std::cos(obliquity_deg * radians_per_degree);
        const double sine = std::sin(obliquity_deg * radians_per_degree);
        return Direction{x, y * cosine - z * sine, y * sine + z * cosine};
    }

    void end_source() {
        if (values_.empty()) return;
        const std::optional<Direction> where = position();
        const Named* name = find(Field::name);
        const Named* dm = find(Field::dm);
        const Named* radius = find(Field::radius);
        if (!where || dm == nullptr) {
            ++incomplete_;
        } else if (name == nullptr) {
            refuse(place(dm->second.line), "this source has no name. Give it one.");
        } else {
            sources_.push_back(
                {name->second.text, *where, number(*dm, 0, 1e5), radius != nullptr ? number(*radius, 0, 180) : 0});
        }
        values_.clear();
    }

    const std::filesystem::path& path_;
    bool is_database_ = false;
    std::vector<std::pair<std::string, std::size_t>> columns_;  ///< those of a table that are read
    std::map<std::string, Value, std::less<>> values_;          ///< of the source at hand
    std::vector<KnownSource> sources_;
    std::int64_t incomplete_ = 0;
};

}  // namespace

std::vector<KnownSource> read_catalogue(const std::filesystem::path& path) { return CatalogueReader(path).read(); }

}  // namespace hd
