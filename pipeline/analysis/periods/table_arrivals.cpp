#include <spdlog/spdlog.h>

#include <algorithm>
#include <map>

#include "pipeline/analysis/periods/arrivals.hpp"
#include "pipeline/base/statistics.hpp"
#include "pipeline/base/text/refuse.hpp"
#include "pipeline/base/text/table.hpp"
#include "pipeline/base/text/text.hpp"
#include "pipeline/base/time/utc.hpp"
#include "pipeline/results/store/identity.hpp"

namespace hd::periods {
namespace {

using input::ColumnIndex;

constexpr std::string_view needed_columns =
    "Give one time on each line, or a column named mjd_bary, mjd, utc or time_s, or name another with --column.";
/// A table does not say when the source was watched. A longer gap is taken for a break, and a session for as long as
/// its pulses span, or this much.
constexpr double longest_unbroken_s = 2 * 3600, least_session_s = 60;
/// Where a column's name does not give its unit, numbers that all lie between these are MJDs.
constexpr double least_mjd = 40000, most_mjd = 80000;
/// No search samples more coarsely or, for all that a period search can tell, more finely.
constexpr double finest_grid_s = 2e-4, coarsest_grid_s = 0.02;

enum class Unit : std::uint8_t { unknown, mjd, seconds, milliseconds };

/// A row's time, before its unit is settled.
struct Reading {
    std::string source, file;
    std::optional<Epoch> barycentric, date;
    double number = NAN;
    double last_digit = 0;  ///< what one in its last decimal is worth
};

double last_digit_of(std::string_view text) {
    const std::size_t point = text.find_first_of(".,");
    if (point == std::string_view::npos) return 1;
    const std::size_t end = std::min(text.find_first_not_of("0123456789", point + 1), text.size());
    const double exponent = end < text.size() ? input::to_number(text.substr(end + 1)).value_or(0) : 0;
    return std::pow(10.0, exponent - static_cast<double>(end - point - 1));
}

std::optional<Epoch> mjd_in(const input::TableRow& row, ColumnIndex column) {
    const auto number = row.try_number(column);
    if (!number || *number < 0 || *number > 1e6) return {};
    std::string text(row.text(column));
    std::ranges::replace(text, ',', '.');
    return parse_mjd(text).value_or(epoch_of(*number));
}

class TimeTable {
public:
    TimeTable(const std::filesystem::path& path, const std::string& column)
        : name_(path.string()), wanted_(input::plain_name(column)) {
        const auto found = input::read_table(
            path, needed_columns, [&](const input::TableHead& head) { return accept(head); },
            [&](const input::TableRow& row) { add(row); });
        if (found != input::TableFound::table) {
            input::refuse(name_, "it is neither a run nor a table {}. {}",
                          column.empty() ? "of times" : "with the column " + column, needed_columns);
        }
        const auto is_mjd = [](const Reading& r) {
            return std::isnan(r.number) || (r.number > least_mjd && r.number < most_mjd);
        };
        if (unit == Unit::unknown) {
            unit = std::ranges::all_of(readings, is_mjd) ? Unit::mjd : Unit::seconds;
            if (!readings.empty() && !std::isnan(readings.front().number)) {
                spdlog::info("{}: taking the times for {}. A column named mjd or time_s says which they are.", name_,
                             unit == Unit::mjd ? "MJDs" : "seconds");
            }
        }
        // In a table of candidates, those of no source are of none. If none has one, they are all the user's choice.
        if (std::ranges::any_of(readings, [](const Reading& r) { return !r.source.empty(); }))
            std::erase_if(readings, [](const Reading& r) { return r.source.empty(); });
    }

    [[nodiscard]] bool is_topocentric() const { return barycentric_ && time_ && time_ != barycentric_; }

    Unit unit = Unit::unknown;
    std::vector<Reading> readings;

private:
    bool accept(const input::TableHead& head) {
        if (head.is_row()) {
            if (head.names.size() > 1)
                input::refuse(head.place, "it has {} columns without names. {}", head.names.size(), needed_columns);
            barycentric_ = {};
            time_ = 0;
            return wanted_.empty();
        }
        barycentric_ = head.find({"mjdbary", "barymjd", "mjdbarycentric", "barycentricmjd", "toabary"});
        time_ = wanted_.empty() ? head.find({"mjd", "toamjd", "timemjd", "mjdtopo", "utc", "times", "timesec", "toas",
                                             "seconds", "timems", "toa", "time", "t"})
                                : head.find({wanted_});
        if (!wanted_.empty() && time_ != barycentric_) barycentric_ = {};
        if (!time_ && !barycentric_) return false;
        for (const ColumnIndex column : {time_, barycentric_}) head.check_unique(column);
        const std::string& name = head.names[time_.value_or(barycentric_.value_or(0))];
        unit = barycentric_ || name.find("mjd") != std::string::npos ? Unit::mjd : Unit::unknown;
        if (name == "times" || name == "timesec" || name == "seconds") unit = Unit::seconds;
        if (name == "timems") unit = Unit::milliseconds;
        source_ = head.find({"source", "sourcename", "known"});
        repeater_ = head.find({"repeater"});
        file_ = head.find({"file", "observation", "obs", "session"});
        return true;
    }

    void add(const input::TableRow& row) {
        Reading own{.source = Identity{0, std::string(row.text(source_)),
                                       row.text(repeater_).empty() ? 0 : row.whole(repeater_, "repeater", 0, 1e9)}
                                  .source(),
                    .file = std::string(row.text(file_)),
                    .barycentric = mjd_in(row, barycentric_),
                    .date = mjd_in(row, time_)};
        const auto is_blank = [&](ColumnIndex column) {
            return row.text(column).empty() || input::lower_case(row.text(column)) == "nan";
        };
        if (!own.barycentric && !is_blank(barycentric_)) row.refuse_field(barycentric_, "the time", "an MJD");
        if (is_blank(time_) && !own.barycentric) return;
        std::string text(row.text(own.barycentric ? barycentric_ : time_));
        own.last_digit = last_digit_of(text);
        if (own.barycentric) own.last_digit *= seconds_per_day;
        std::ranges::replace(text, ' ', 'T');
        if (is_blank(time_)) {
            own.date = own.barycentric;
        } else if (const auto utc = parse_utc(text)) {
            own.date = utc;
        } else {
            own.number = row.number(time_, "the time", unit == Unit::mjd ? 0 : -1e13, unit == Unit::mjd ? 1e6 : 1e13);
        }
        readings.push_back(std::move(own));
    }

    std::string name_, wanted_;
    ColumnIndex barycentric_, time_, source_, repeater_, file_;
};

/// The step of the grid of samples on which all the times lie, or 0. Each gap in turn, from the shortest, must be a
/// whole number of steps, and then gives the step more exactly.
double grid_step_s(std::span<const Arrival> arrivals, double rounding_s) {
    constexpr double most_tries = 1e6;
    const double tolerance_s = std::max(rounding_s, 2e-6);  // a double holds an MJD no better
    std::vector<double> gaps;
    for (std::size_t i = 1; i < arrivals.size(); ++i) {
        const double gap_s = seconds_between(arrivals[i - 1].time, arrivals[i].time);
        if (arrivals[i].session == arrivals[i - 1].session && gap_s > tolerance_s) gaps.push_back(gap_s);
    }
    if (gaps.empty()) return 0;
    std::ranges::sort(gaps);
    const double first_try = std::ceil(gaps.front() / coarsest_grid_s);
    const auto tries =
        static_cast<int>(std::min(gaps.front() / std::max(finest_grid_s, 8 * tolerance_s) - first_try, most_tries));
    for (int i = 0; i <= tries; ++i) {
        double steps = first_try + i, step_s = gaps.front() / steps, luck = i + 1;
        const auto fits = [&](double gap_s) {
            const double own = std::round(gap_s / step_s), allowed_s = tolerance_s * (1 + own / steps);
            if (std::abs(gap_s - own * step_s) > allowed_s) return false;
            if (2 * allowed_s >= step_s) return true;
            luck *= 2 * allowed_s / step_s;
            steps = own;
            step_s = gap_s / own;
            return true;
        };
        if (std::all_of(gaps.begin() + 1, gaps.end(), fits) && luck < 1e-3) return step_s;
    }
    return 0;
}

void mark_sessions(std::vector<Arrival>& arrivals) {
    std::ranges::stable_sort(arrivals, {},
                             [](const Arrival& a) { return std::pair(a.clock, seconds_between({}, a.time)); });
    for (std::size_t first = 0, end = 1; end <= arrivals.size(); ++end) {
        const Arrival& last = arrivals[end - 1];
        if (end < arrivals.size() && arrivals[end].clock == last.clock && arrivals[end].file == last.file &&
            seconds_between(last.time, arrivals[end].time) < longest_unbroken_s)
            continue;
        const double length_s = std::max(seconds_between(arrivals[first].time, last.time), least_session_s);
        for (Arrival& own : std::span(arrivals).subspan(first, end - first))
            std::tie(own.session, own.session_s) = std::pair(first, length_s);
        first = end;
    }
}

}  // namespace

std::vector<SourceArrivals> arrivals_in_tables(std::span<const std::filesystem::path> tables,
                                               const PeriodOptions& options) {
    std::map<std::string, SourceArrivals> by_name;
    std::map<std::string, std::vector<float>> roundings_s;
    std::map<std::pair<std::size_t, std::string>, int> clocks;  // by table and file
    for (std::size_t i = 0; i < tables.size(); ++i) {
        TimeTable table(tables[i], options.column);
        const double unit_s = table.unit == Unit::mjd ? seconds_per_day : table.unit == Unit::milliseconds ? 1e-3 : 1;
        for (Reading& r : table.readings) {
            const std::string name = r.source.empty() ? tables.front().stem().string() : r.source;
            const bool dated = table.unit == Unit::mjd || std::isnan(r.number);
            const int clock =
                dated ? 0 : clocks.try_emplace({i, r.file}, static_cast<int>(clocks.size()) + 1).first->second;
            SourceArrivals& source = by_name.try_emplace(name, SourceArrivals{name}).first->second;
            source.arrivals.push_back(
                {dated ? *r.date : Epoch{0, r.number * unit_s}, r.barycentric, std::move(r.file), clock});
            source.topocentric |= table.is_topocentric();
            roundings_s[name].push_back(
                static_cast<float>(r.last_digit * (r.barycentric || std::isnan(r.number) ? 1 : unit_s)));
        }
    }
    std::vector<SourceArrivals> sources;
    for (auto& [name, source] : by_name) {
        mark_sessions(source.arrivals);
        const double rounding_s = median(roundings_s[name]);
        source.resolution_s = std::max(rounding_s, grid_step_s(source.arrivals, rounding_s));
        sources.push_back(std::move(source));
    }
    return sources;
}

}  // namespace hd::periods
