// Each line of an .inf is "label = value". PRESTO goes by the lines' order, and its labels have varied a little.

#include "pipeline/input/files/presto_series.hpp"

#include <spdlog/spdlog.h>

#include "pipeline/base/text/table.hpp"
#include "pipeline/base/text/text.hpp"
#include "pipeline/input/files/checks.hpp"
#include "pipeline/input/files/flat_source.hpp"

namespace hd::input {
namespace {

constexpr Packing series_packing{.bits = 32, .kind = SampleKind::floating};

std::filesystem::path inf_beside(std::filesystem::path path) { return path.replace_extension(".inf"); }

class InfFile {
public:
    explicit InfFile(const File& file) : name_(file.name()) {
        constexpr std::size_t usual_column = 40;  // old labels hold an = of their own
        for_each_line(file, [&](std::string_view line, std::int64_t /*number*/) {
            const bool is_usual = line.size() > usual_column && line[usual_column] == '=';
            const std::size_t equals = is_usual ? usual_column : line.rfind('=');
            if (equals < line.size())
                lines_.emplace_back(plain_name(line.substr(0, equals)), trim(line.substr(equals + 1)));
        });
    }

    /// Of the lines whose labels begin so.
    [[nodiscard]] std::vector<std::string_view> all(std::string_view label) const {
        std::vector<std::string_view> values;
        const std::string start = plain_name(label);
        for (const auto& [own, value] : lines_) {
            if (own.starts_with(start)) values.emplace_back(value);
        }
        return values;
    }

    /// Empty if there is none, or if it is unknown.
    [[nodiscard]] std::string_view text(std::string_view label) const {
        const std::vector<std::string_view> values = all(label);
        return values.empty() || lower_case(values.front()) == "unknown" ? "" : values.front();
    }

    template <typename Parse>
    [[nodiscard]] auto required(std::string_view label, const Parse& parse) const {
        if (const auto value = parse(text(label))) return *value;
        refuse(name_, "'{}' is '{}', but must be a number. Add or correct that line.", label, printable(text(label)));
    }
    [[nodiscard]] double number(std::string_view label) const { return required(label, to_number); }

private:
    std::string name_;
    std::vector<std::pair<std::string, std::string>> lines_;
};

/// PRESTO pads a series to a length that suits an FFT, and lists the first and last sample of each stretch of data. A
/// last stretch of one sample only marks the end.
std::int64_t samples_before_padding(const InfFile& inf, std::int64_t held) {
    double end = 0;
    for (const std::string_view pair : inf.all("On/Off bin pair")) {
        const auto ends = words(pair, " \t,");
        if (ends.size() == 2 && ends[0] != ends[1]) end = std::max(end, to_number(ends[1]).value_or(-1) + 1);
    }
    return end >= 1 && end < static_cast<double>(held) ? static_cast<std::int64_t>(end) : held;
}

/// One channel, at the frequency to which PRESTO dedisperses: the centre of the highest.
Header describe_series(const File& file, const InfFile& inf) {
    Header header;
    header.file = file.name();
    header.format = "dat";
    header.source_name = printable(inf.text("Object being observed"));
    header.telescope = printable(inf.text("Telescope used"));
    header.ra_deg = right_ascension_deg(inf.text("J2000 Right Ascension"));
    header.dec_deg = declination_deg(inf.text("J2000 Declination"));
    header.start = inf.required("Epoch of observation", parse_mjd);
    header.barycentric = inf.text("Barycentered") == "1";
    header.tsamp = inf.number("Width of each time series bin");
    header.removed_dm = stated_dm(file.name(), inf.number("Dispersion measure"));
    header.channel_mhz = std::abs(inf.number("Channel bandwidth"));
    header.freq_mhz = {inf.number("Central freq of low channel") +
                       (inf.number("Number of channels") - 1) * header.channel_mhz};
    header.summed_mhz = summed_band(inf.text(summed_label), inf.number("Number of channels"), header.channel_mhz);
    // PRESTO gives a barycentred epoch at infinite frequency.
    if (header.barycentric) header.start.seconds += header.removed_dm * delay_per_dm(header.freq_mhz[0], HUGE_VAL);
    header.samples = samples_before_padding(inf, file.size() / 4);
    check_axes(header);
    return header;
}

}  // namespace

bool is_presto_series(const std::filesystem::path& path) {
    std::error_code unknown;
    return lower_case(path.extension().string()) == ".dat" && std::filesystem::exists(inf_beside(path), unknown);
}

Piece presto_piece(const File& file) {
    return {describe_series(file, InfFile(File(inf_beside(file.name())))), series_packing};
}

std::unique_ptr<Source> open_presto_series(File file) {
    const InfFile inf((File(inf_beside(file.name()))));
    Header header = describe_series(file, inf);
    if (header.barycentric) warn_of_barycentring(file.name());
    const std::int64_t held = file.size() / 4;
    if (const double stated = inf.number("Number of bins"); stated != static_cast<double>(held))
        spdlog::warn("{}: it holds {} samples, but its .inf says {}.", file.name(), held, stated);
    std::vector<FilePart> parts;
    parts.push_back({.file = std::move(file)});
    return flat_source(std::move(header), series_packing, std::move(parts));
}

}  // namespace hd::input
