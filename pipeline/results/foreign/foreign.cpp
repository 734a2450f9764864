#include "hd/foreign.hpp"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>

#include "hd/input.hpp"
#include "pipeline/base/text/text.hpp"
#include "pipeline/input/files/checks.hpp"
#include "pipeline/results/foreign/foreign_layout.hpp"

namespace hd::input {
namespace {

constexpr std::int64_t max_title_lines = 100;

/// Collects the rows of a table. Until finish(), widths that were given in samples stay in samples.
class TableReader {
public:
    explicit TableReader(std::filesystem::path path) : path_(std::move(path)) {}

    void add_line(std::string_view line, std::int64_t number) {
        line_ = number;
        if (line.find_first_not_of(" \t,;|\"") == std::string_view::npos) return;
        const std::string_view text = trim(line);
        const bool is_comment = text.starts_with('#');
        if (!layout_) {
            layout_ = layout_of(place(), is_comment ? text : line);
            if (!layout_ && !is_comment && ++titles_ > max_title_lines) refuse_layout();
            if (!layout_) return;
            if (layout_->from_names) names_ = text;
        }
        // Tables joined end to end repeat their names.
        if (!is_comment && text != names_) add_row(line);
    }

    ForeignTable finish(double tsamp) {
        if (!layout_ && titles_ > 0) refuse_layout();
        if (!layout_) return {};
        table_.format = layout_->format;
        if (table_.rows.empty()) return std::move(table_);
        if (!layout_->has(Role::time_s)) times_from_mjd();
        if (layout_->has(Role::width_samples) || layout_->has(Role::width_log2)) convert_widths(tsamp);
        return std::move(table_);
    }

private:
    [[nodiscard]] std::string place() const { return fmt::format("{}:{}", path_.string(), line_); }

    [[noreturn]] void refuse_layout() const {
        refuse(path_.string(),
               "this is not a table of candidates. Give a Heimdall, PRESTO or TransientX file, or name the "
               "columns snr, time_s, dm and width_s.");
    }

    /// Field `i`, which must lie in [low, high].
    [[nodiscard]] double number(std::size_t i, std::string_view what, double low, double high,
                                bool whole = false) const {
        auto value = to_number(fields_[i]);
        // Beside decimal points, a comma would be marking thousands.
        const auto has_point = [](std::string_view field) {
            return field.find('.') < field.size() && to_number(field);
        };
        if (!value && std::ranges::none_of(fields_, has_point)) value = field_number(fields_[i], layout_->separator);
        if (value && *value >= low && *value <= high && (!whole || is_whole(*value))) return *value;
        refuse(place(), "field {} ({}) is '{}', but must be a {}number from {:g} to {:g}. Correct or remove the row.",
               i + 1, what, printable(fields_[i]), whole ? "whole " : "", low, high);
    }

    int file_index(std::string_view field) {
        const auto found = file_indices_.find(field);
        if (found != file_indices_.end()) return found->second;
        std::string name(field);
        for (auto at = name.find("\"\""); at != std::string::npos; at = name.find("\"\"", at + 1)) name.erase(at, 1);
        table_.files.push_back(name);
        return file_indices_.emplace(field, static_cast<int>(table_.files.size()) - 1).first->second;
    }

    void read_field(std::size_t i, ForeignRow& row) {
        const Role role = layout_->roles[i];
        const bool optional = role > Role::mjd || (role == Role::mjd && layout_->has(Role::time_s));
        if (fields_[i].empty() && optional) return;
        switch (role) {
            case Role::snr:
                row.snr = number(i, "S/N", -1e30, 1e30);
                break;
            case Role::time_s:
                row.time_s = number(i, "time", -1e10, 1e10);
                break;
            case Role::dm:
                row.dm = number(i, "DM", -1e6, 1e6);
                break;
            case Role::width_s:
                row.width_s = number(i, "width", 0, 1e6);
                break;
            case Role::width_ms:
                row.width_s = number(i, "width", 0, 1e9) / 1e3;
                break;
            case Role::width_samples:
                row.width_s = number(i, "width in samples", 1, 1e9, true);
                break;
            case Role::width_log2:
                row.width_s = std::ldexp(1, static_cast<int>(number(i, "log2 of the width", 0, 30, true)));
                break;
            case Role::mjd:
                row.mjd = number(i, "MJD", -1, 1e6);
                break;
            case Role::sample:
                row.sample = static_cast<std::int64_t>(number(i, "sample", -1e15, 1e15, true));
                break;
            case Role::members:
                row.members = static_cast<int>(number(i, "members", 0, 2e9, true));
                break;
            case Role::beam:
                row.beam = beam_number(fields_[i]);
                break;
            case Role::freq_low:
                row.freq_low_mhz = static_cast<float>(number(i, "frequency", 0, 1e7));
                break;
            case Role::freq_high:
                row.freq_high_mhz = static_cast<float>(number(i, "frequency", 0, 1e7));
                break;
            case Role::file:
                row.file = file_index(fields_[i]);
                break;
            case Role::none:
                break;
        }
    }

    void add_row(std::string_view line) {
        split_fields(line, layout_->separator, fields_);
        const std::size_t columns = layout_->roles.size();
        // Under names, and with a separator that marks them, the last fields may be empty.
        const bool may_be_short = layout_->from_names && layout_->separator != ' ';
        if (fields_.size() > columns || (fields_.size() < columns && !may_be_short)) {
            refuse(place(), "the row has {} fields, but the table has {}. Correct or remove it.", fields_.size(),
                   columns);
        }
        fields_.resize(columns);
        if (layout_->from_names && layout_->roles.front() == Role::none) {
            const std::string label = lower_case(fields_.front());
            if (label.starts_with("total") || label == "sum" || label == "mean" || label == "average") {
                refuse(place(), "the row '{}' sums up the others, and is no candidate. Remove it.", printable(label));
            }
        }
        ForeignRow& row = table_.rows.emplace_back();
        for (std::size_t i = 0; i < columns; ++i) read_field(i, row);
        if (row.freq_low_mhz > row.freq_high_mhz) std::swap(row.freq_low_mhz, row.freq_high_mhz);
        lines_.push_back(line_);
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
        for (std::size_t i = 0; i < table_.rows.size(); ++i) {
            const ForeignRow& row = table_.rows[i];
            if (row.sample < 0 ||
                std::abs(static_cast<double>(row.sample) * *median - row.time_s) <= 0.01 * row.time_s + 0.01)
                continue;
            line_ = lines_[i];
            refuse(place(),
                   "sample {} at {} s does not fit the other rows, whose samples last {:g} s. Correct the row, or give "
                   "the sample time.",
                   row.sample, row.time_s, *median);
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
                line_ = lines_[i];
                refuse(place(),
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
    std::optional<TableLayout> layout_;
    std::string names_;
    std::int64_t line_ = 0;
    std::int64_t titles_ = 0;
    std::vector<std::string_view> fields_;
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
    input::TableReader reader(path);
    input::for_each_line(input::File(path),
                         [&](std::string_view line, std::int64_t number) { reader.add_line(line, number); });
    return reader.finish(tsamp);
}

}  // namespace hd
