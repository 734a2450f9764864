#include "pipeline/live/coincide/rows.hpp"

#include <spdlog/fmt/fmt.h>

#include <algorithm>

#include "pipeline/base/text/refuse.hpp"
#include "pipeline/base/text/table.hpp"
#include "pipeline/base/text/text.hpp"
#include "pipeline/base/time/utc.hpp"
#include "pipeline/results/tables/tables.hpp"

namespace hd::beams {
namespace {

template <class T>
std::string cell(const std::optional<T>& value, fmt::format_string<const T&> format = "{}") {
    return value ? fmt::format(format, *value) : "";
}

template <class T>
std::optional<T> if_positive(T value) {
    return value > 0 ? std::optional(value) : std::nullopt;
}

}  // namespace

std::string event_columns(bool rejected) {
    return fmt::format(
        "snr,time_s,mjd,sample,dm,width_s,freq_low_mhz,freq_high_mhz,beam,file,id,beams,beam_list,snr_list,"
        "separation_deg{}\n",
        rejected ? ",reason" : "");
}

std::string event_line(const Coincidence& event) {
    const Candidate& c = event.leader->candidate;
    const Beam& beam = *event.leader->beam;
    std::string numbers;
    std::string strengths;
    for (const Detection* s : event.seen) {
        numbers += fmt::format(" {}", s->beam->header.beam);
        strengths += fmt::format(" {:.1f}", s->candidate.snr);
    }
    return fmt::format("{:.3f},{:.9f},{},{},{:.5f},{:.6g},{},{},{},{},{},{},{},{},{}{}{}\n", c.snr, c.time_s,
                       beam.has_mjd ? format_mjd(beam.header.start, c.time_s) : "", cell(sample_of(c, beam.header)),
                       c.dm, c.width_s, cell(if_positive(c.freq_low_mhz), "{:.4f}"),
                       cell(if_positive(c.freq_high_mhz), "{:.4f}"), beam.header.beam, path_cell(beam.header.file),
                       cell(if_positive(c.id)), event.seen.size(), numbers.substr(1), strengths.substr(1),
                       cell(event.separation_deg, "{:.5f}"), event.reason.empty() ? "" : ",", event.reason);
}

std::string all_line(const Detection& detection) {
    const Verdict& v = *detection.verdict;
    return fmt::format("{}\t{}\t{}\t{}\t{:.6g}\t{}\n", detection.row.fields(), v.beams, v.mask, v.best_beam, v.best_snr,
                       detection.beam->from_one);
}

HeimdallRow parse_row(std::string_view place, std::span<const std::string_view> fields, char separator) {
    if (fields.size() != 7 && fields.size() < 9) {
        input::refuse(place, "the row has {} fields, where Heimdall's have 9. Correct or remove it.", fields.size());
    }
    const auto number = [&](std::size_t i, double low, double high, bool whole = false) {
        const std::optional<double> value = input::field_number(fields[i], separator);
        if (value && *value >= low && *value <= high && (!whole || input::is_whole(*value))) return *value;
        input::refuse(place, "field {} is '{}', but must be a {}number from {:g} to {:g}. Correct or remove the row.",
                      i + 1, input::printable(fields[i]), whole ? "whole " : "", low, high);
    };
    const auto sample = [&](std::size_t i) { return static_cast<std::int64_t>(number(i, -1e15, 1e15, true)); };
    return {.snr = static_cast<float>(number(0, 0, 1e30)),
            .sample = sample(1),
            .time_s = number(2, -1e10, 1e10),
            .filter = static_cast<int>(number(3, 0, 30, true)),
            .dm_trial = static_cast<int>(number(4, 0, 2e9, true)),
            .dm = number(5, -1e6, 1e6),
            .members = static_cast<std::int64_t>(number(6, 0, 1e15, true)),
            .begin = sample(fields.size() == 7 ? 1 : 7),
            .end = sample(fields.size() == 7 ? 1 : 8)};
}

std::optional<Epoch> parse_stamp(std::string_view text) {
    constexpr std::string_view shape = "0000-00-00-00:00:00";
    const auto fits = [](char c, char wanted) { return wanted == '0' ? input::is_digit(c) : c == wanted; };
    return std::ranges::equal(text, shape, fits) ? parse_utc(text) : std::nullopt;
}

}  // namespace hd::beams
