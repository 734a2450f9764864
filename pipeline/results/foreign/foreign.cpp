#include "hd/foreign.hpp"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <map>

#include "hd/input.hpp"
#include "pipeline/base/text/refuse.hpp"
#include "pipeline/base/text/text.hpp"
#include "pipeline/base/time/utc.hpp"
#include "pipeline/results/foreign/foreign_layout.hpp"

namespace hd::input {
namespace {

constexpr int max_log2_width = 30;

/// Collects the rows of a table. Until they are all read, widths that were given in samples stay in samples.
class CandidateReader {
public:
    explicit CandidateReader(std::filesystem::path path) : path_(std::move(path)) {}

    ForeignTable read(double tsamp) {
        read_candidate_table(path_, layout_, [&](const TableRow& row) { add_row(row); });
        table_.format = layout_.format;
        if (table_.rows.empty()) return std::move(table_);
        if (!layout_.has(Role::time_s)) times_from_mjd();
        if (layout_.has(Role::width_or_log2)) settle_widths();
        if (!layout_.has(Role::width_s) && !layout_.has(Role::width_ms)) convert_widths(tsamp);
        return std::move(table_);
    }

private:
    [[nodiscard]] std::string place(std::size_t row) const { return fmt::format("{}:{}", path_.string(), lines_[row]); }

    int file_index(std::string_view name) {
        const auto found = file_indices_.find(name);
        if (found != file_indices_.end()) return found->second;
        table_.files.emplace_back(name);
        return file_indices_.emplace(name, static_cast<int>(table_.files.size()) - 1).first->second;
    }

    void read_field(const TableRow& from, std::size_t i, ForeignRow& row) {
        const Role role = layout_.roles[i];
        const bool optional = role > Role::mjd || (role == Role::mjd && layout_.has(Role::time_s));
        if (from.text(i).empty() && optional) return;
        switch (role) {
            case Role::snr:
                row.snr = from.number(i, "S/N", -1e30, 1e30);
                break;
            case Role::time_s:
                row.time_s = from.number(i, "time", -1e10, 1e10);
                break;
            case Role::dm:
                row.dm = from.number(i, "DM", -1e6, 1e6);
                break;
            case Role::width_s:
                row.width_s = from.number(i, "width", 0, 1e6);
                break;
            case Role::width_ms:
                row.width_s = from.number(i, "width", 0, 1e9) / 1e3;
                break;
            case Role::width_samples:
                row.width_s = static_cast<double>(from.whole(i, "width in samples", 1, 1e9));
                break;
            case Role::width_log2:
                row.width_s = 1 << from.whole(i, "log2 of the width", 0, max_log2_width);
                break;
            case Role::width_or_log2:
                row.width_s = static_cast<double>(from.whole(i, "width", 0, 1e9));
                break;
            case Role::mjd:
                row.mjd = from.number(i, "MJD", -1, 1e6);
                break;
            case Role::sample:
                row.sample = from.whole(i, "sample", -1e15, 1e15);
                break;
            case Role::members:
                row.members = static_cast<int>(from.whole(i, "members", 0, 2e9));
                break;
            case Role::beam:
                row.beam = beam_number(from.text(i));
                break;
            case Role::freq_low:
                row.freq_low_mhz = static_cast<float>(from.number(i, "frequency", 0, 1e7));
                break;
            case Role::freq_high:
                row.freq_high_mhz = static_cast<float>(from.number(i, "frequency", 0, 1e7));
                break;
            case Role::file:
                row.file = file_index(from.text(i));
                break;
            case Role::none:
                break;
        }
    }

    void add_row(const TableRow& from) {
        if (layout_.from_names && layout_.roles.front() == Role::none) {
            const std::string label = lower_case(from.fields.front());
            if (label.starts_with("total") || label == "sum" || label == "mean" || label == "average") {
                refuse(from.place(), "the row '{}' sums up the others, and is no candidate. Remove it.",
                       printable(label));
            }
        }
        ForeignRow& row = table_.rows.emplace_back();
        for (std::size_t i = 0; i < from.fields.size(); ++i) read_field(from, i, row);
        if (row.freq_low_mhz > row.freq_high_mhz) std::swap(row.freq_low_mhz, row.freq_high_mhz);
        lines_.push_back(from.line);
    }

    /// GReX's fork gives log2 of the width, but some of its versions the width itself, which is a power of two.
    /// Nobody searches for boxcars of 2^16 samples.
    void settle_widths() {
        const double largest = std::ranges::max(table_.rows, {}, &ForeignRow::width_s).width_s;
        const bool powers = std::ranges::all_of(
            table_.rows, [](const ForeignRow& row) { return std::has_single_bit(static_cast<unsigned>(row.width_s)); });
        if (largest > max_log2_width || (powers && largest >= 16)) return;
        if (powers) {
            spdlog::warn(
                "{}: field 5 is read as log2 of the width. If it is the width, name that column width_samples.",
                path_.string());
        }
        for (ForeignRow& row : table_.rows) row.width_s = std::exp2(row.width_s);
    }

    /// TransientX puts the observation's start in the file's name: <root>_<MJD>_<beam>.cands.
    void times_from_mjd() {
        const double earliest = std::ranges::min(table_.rows, {}, &ForeignRow::mjd).mjd;
        std::optional<double> start;
        const std::string name = path_.filename().string();
        for (const std::string_view word : words(name, "_")) {
            const auto mjd = word.find('.') == std::string_view::npos ? std::nullopt : to_number(word);
            if (mjd && *mjd <= earliest + 1e-9 && *mjd > earliest - 30) start = mjd;
        }
        if (!start) spdlog::warn("{}: no start is given, so times are counted from the earliest row.", path_.string());
        for (ForeignRow& row : table_.rows) row.time_s = (row.mjd - start.value_or(earliest)) * seconds_per_day;
    }

    /// The one sample time that all rows share; 0 if no row tells. Times have few digits, so all rows are averaged.
    double common_tsamp() {
        std::vector<double> ratios;
        double times = 0;
        double samples = 0;
        for (const ForeignRow& row : table_.rows) {
            if (row.sample <= 0 || row.time_s <= 0) continue;
            ratios.push_back(row.time_s / static_cast<double>(row.sample));
            times += row.time_s;
            samples += static_cast<double>(row.sample);
        }
        if (ratios.empty()) return 0;
        const auto median = ratios.begin() + std::ssize(ratios) / 2;
        std::ranges::nth_element(ratios, median);
        const auto misfit = [&](const ForeignRow& row) {
            return row.sample >= 0 &&
                   std::abs(static_cast<double>(row.sample) * *median - row.time_s) > 0.01 * row.time_s + 0.01;
        };
        if (!layout_.from_names && 3 * std::ranges::count_if(table_.rows, misfit) > std::ssize(table_.rows)) {
            refuse(path_.string(), "the table's layout is not known: its samples and times do not fit Heimdall's. {}",
                   candidate_needs);
        }
        if (const auto row = std::ranges::find_if(table_.rows, misfit); row != table_.rows.end()) {
            refuse(place(row - table_.rows.begin()),
                   "sample {} at {} s does not fit the other rows, whose samples last {:g} s. Correct the row, or give "
                   "the sample time.",
                   row->sample, row->time_s, *median);
        }
        return times / samples;
    }

    /// The sample time of a data file that rows name, as it stands or beside the table; 0 if it is not there.
    [[nodiscard]] double tsamp_of(const std::filesystem::path& named) const {
        for (const auto& file : {named, path_.parent_path() / named, path_.parent_path() / named.filename()}) {
            std::error_code unknown;
            if (std::filesystem::is_regular_file(file, unknown)) return open_observation({&file, 1})->header().tsamp;
        }
        return 0;
    }

    /// PRESTO downsamples high DMs, and a table may merge many DMs. The latest event at a DM tells its sample time
    /// best.
    [[nodiscard]] std::map<double, const ForeignRow*> latest_by_dm() const {
        std::map<double, const ForeignRow*> latest;
        for (const ForeignRow& row : table_.rows) {
            if (row.sample <= 0 || row.time_s <= 0) continue;
            const auto entry = latest.try_emplace(row.dm, &row).first;
            if (row.sample > entry->second->sample) entry->second = &row;
        }
        return latest;
    }

    void convert_widths(double given) {
        const bool presto = table_.format == "presto";
        const double common = given > 0 || presto ? given : common_tsamp();
        const auto latest = presto && given == 0 ? latest_by_dm() : std::map<double, const ForeignRow*>{};
        std::vector<double> of_file;
        if (common == 0)
            std::ranges::transform(table_.files, std::back_inserter(of_file),
                                   [&](const auto& file) { return tsamp_of(file); });

        table_.tsamp = std::numeric_limits<double>::max();
        for (std::size_t i = 0; i < table_.rows.size(); ++i) {
            ForeignRow& row = table_.rows[i];
            double tsamp = common == 0 && row.file >= 0 ? of_file[row.file] : common;
            if (!latest.empty()) {
                const auto near = latest.lower_bound(row.dm);
                const ForeignRow& other = *(near == latest.end() ? std::prev(near) : near)->second;
                tsamp = other.time_s / static_cast<double>(other.sample);
            }
            if (!(tsamp >= 1e-12)) {
                refuse(place(i),
                       "the width is in samples, but neither the rows nor a data file that they name tell how long "
                       "a sample is. Give the sample time.");
            }
            row.width_s *= tsamp;
            table_.tsamp = std::min(table_.tsamp, tsamp);
            // Heimdall rounds times to six digits. Its sample numbers are exact.
            const double exact = static_cast<double>(row.sample) * tsamp;
            if (table_.format == "heimdall" && std::abs(exact - row.time_s) <= 1e-5 * row.time_s) row.time_s = exact;
        }
    }

    std::filesystem::path path_;
    TableLayout layout_;
    std::map<std::string, int, std::less<>> file_indices_;
    std::vector<std::int64_t> lines_;  ///< of each row
    ForeignTable table_;
};

}  // namespace
}  // namespace hd::input

namespace hd {

ForeignTable read_foreign(const std::filesystem::path& path, double tsamp) {
    if (!(tsamp == 0 || (tsamp >= 1e-9 && tsamp <= 1e4))) {
        throw ConfigError(fmt::format("The sample time is {} s, but must be from 1e-9 to 1e4.", tsamp));
    }
    return input::CandidateReader(path).read(tsamp);
}

}  // namespace hd
