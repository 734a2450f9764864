// A SIGPROC header is a run of keys, each followed by a value whose type only the key tells.

#include "pipeline/input/files/sigproc.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <ranges>

#include "pipeline/input/files/checks.hpp"
#include "pipeline/input/files/cursor.hpp"
#include "pipeline/input/files/flat_source.hpp"
#include "pipeline/input/files/settle.hpp"

namespace hd::input {
namespace {

using namespace std::string_view_literals;

/// Room for a table of max_channels frequencies, at 20 bytes each.
constexpr std::int64_t max_sigproc_header_bytes = 32 << 20;
constexpr std::int32_t max_string = 4096;
constexpr std::array integer_keys{"telescope_id"sv,  "machine_id"sv, "data_type"sv, "barycentric"sv,
                                  "pulsarcentric"sv, "nbits"sv,      "nchans"sv,    "nifs"sv,
                                  "nbeams"sv,        "ibeam"sv,      "nsamples"sv,  "nbins"sv};
constexpr std::array real_keys{"tstart"sv,   "tsamp"sv,    "fch1"sv,  "foff"sv,  "src_raj"sv, "src_dej"sv,
                               "az_start"sv, "za_start"sv, "refdm"sv, "refrm"sv, "period"sv};

struct Telescope {
    int id;
    std::string_view name;
};
/// The ids that no two programs read differently.
constexpr auto telescopes = std::to_array<Telescope>({{1, "Arecibo"},
                                                      {2, "Ooty"},
                                                      {3, "Nancay"},
                                                      {4, "Parkes"},
                                                      {5, "Jodrell"},
                                                      {6, "GBT"},
                                                      {7, "GMRT"},
                                                      {8, "Effelsberg"},
                                                      {10, "SRT"},
                                                      {11, "LOFAR"},
                                                      {12, "VLA"},
                                                      {20, "CHIME"},
                                                      {21, "FAST"},
                                                      {30, "MWA"},
                                                      {64, "MeerKAT"},
                                                      {65, "KAT-7"},
                                                      {82, "eMerlin"}});

std::string_view read_string(std::string_view name, Cursor& cursor) {
    const auto length = cursor.number<std::int32_t>();
    if (length < 0 || length > max_string) {
        refuse(name, "the SIGPROC header is damaged: at byte {} a string claims {} characters.", cursor.at() - 4,
               length);
    }
    return cursor.take(length);
}

[[noreturn]] void refuse_folded(std::string_view name) {
    refuse(name, "this SIGPROC file holds folded pulse profiles. Search the filterbank that it was made from.");
}

/// Reads up to and including HEADER_END, or until the bytes run out.
SigprocFields read_fields(std::string_view name, Cursor& cursor) {
    SigprocFields fields;
    for (auto key = read_string(name, cursor); key != "HEADER_END" && !cursor.ran_out();
         key = read_string(name, cursor)) {
        if (std::ranges::count(integer_keys, key) != 0) {
            fields.numbers[key] = cursor.number<std::int32_t>();
        } else if (std::ranges::count(real_keys, key) != 0) {
            fields.numbers[key] = cursor.number<double>();
        } else if (key == "signed") {
            fields.numbers[key] = cursor.number<std::int8_t>();
        } else if (key == "fchannel") {
            fields.fchannel.push_back(cursor.number<double>());
        } else if (key == "source_name") {
            fields.source_name = read_string(name, cursor);
        } else if (key == "rawdatafile") {
            fields.rawdatafile = read_string(name, cursor);
        } else if (key == "npuls") {
            refuse_folded(name);
        } else if (key != "HEADER_START" && key != "FREQUENCY_START" && key != "FREQUENCY_END") {
            refuse(name,
                   "the SIGPROC header has the unknown key '{}' before byte {}. The size of its value cannot be known, "
                   "so neither can the rest. Write the file without that key.",
                   printable(key), cursor.at());
        }
    }
    return fields;
}

/// SIGPROC packs an angle as whole * 10^4 + minutes * 100 + seconds, with one sign for all.
std::optional<double> unpack_angle(std::optional<double> packed, double degrees_per_whole, double limit_deg) {
    if (!packed) return {};
    const double size = std::abs(*packed);
    const double whole =
        std::floor(size / 1e4) + std::fmod(std::floor(size / 100), 100) / 60 + std::fmod(size, 100) / 3600;
    const double degrees = whole * degrees_per_whole;
    return degrees <= limit_deg ? std::optional(std::copysign(degrees, *packed)) : std::nullopt;
}

double pack_angle(double whole) {
    const double seconds = std::round(std::abs(whole) * 3600e6) / 1e6;
    const double minutes = std::floor(seconds / 60);
    return std::copysign(std::floor(minutes / 60) * 1e4 + std::fmod(minutes, 60) * 100 + (seconds - minutes * 60),
                         whole);
}

/// Nothing if the bytes end before the header does.
std::optional<SigprocHeader> read_sigproc(std::string_view name, std::string_view bytes) {
    if (is_sigproc(bytes) && bytes.starts_with("\0\0\0\x0c"sv)) {
        refuse(name, "this SIGPROC file was written on a big-endian machine. Convert it to little-endian.");
    }
    Cursor cursor(bytes);
    if (read_string(name, cursor) != "HEADER_START" && !cursor.ran_out()) refuse(name, "this is not a SIGPROC header.");
    const SigprocFields fields = read_fields(name, cursor);
    if (cursor.ran_out()) return {};
    SigprocHeader parsed = interpret_sigproc(name, fields);
    parsed.size = static_cast<std::int64_t>(cursor.at());
    return parsed;
}

SigprocHeader read_sigproc(const File& file) {
    auto parsed = read_sigproc(file.name(), file.head(4096));
    for (std::int64_t limit = 8192; !parsed; limit *= 8) {
        if (limit > max_sigproc_header_bytes)
            refuse(file.name(), "the SIGPROC header has no end in {} bytes.", max_sigproc_header_bytes);
        parsed = read_sigproc(file.name(), file.head(limit));
        if (!parsed && limit >= file.size()) {
            refuse(file.name(), "the SIGPROC header is cut short at byte {}. Copy the file again.", file.size());
        }
    }
    return *parsed;
}

constexpr std::string_view header_start = "\x0c\0\0\0HEADER_START"sv;

/// Bits in a spectrum.
std::int64_t spectrum_bits(const SigprocHeader& parsed) { return parsed.packing.bytes(8, parsed.header.channels()); }

/// Where the first header begins in `bytes`; npos if none does.
std::size_t find_header(std::span<const std::byte> bytes) {
    const void* const found = ::memmem(bytes.data(), bytes.size(), header_start.data(), header_start.size());
    return found == nullptr ? std::string::npos : static_cast<const std::byte*>(found) - bytes.data();
}

/// Refuses to pass off another header, and what follows it, as data.
class SigprocSource final : public DescribedSource {
public:
    SigprocSource(const SigprocHeader& parsed, Packing packing, File file)
        : DescribedSource(parsed.header, packing), file_(std::move(file)), skip_(parsed.size) {}

    void read(std::int64_t first, std::int64_t count, std::byte* out) const override {
        check_read(first, count);
        const std::int64_t begin = skip_ + bytes(first);
        const std::span data(out, bytes(count));
        file_.read(begin, data);
        constexpr auto mark = std::ssize(header_start);
        // Where no spectrum is cut short, a header can only stand in the place of one. That costs nothing to see.
        if (bytes(1) >= mark && bytes(8) % 8 == 0 && file_.size() == skip_ + bytes(header().samples)) {
            for (std::int64_t at = 0; at < std::ssize(data); at += bytes(1)) {
                if (std::memcmp(out + at, header_start.data(), mark) == 0) refuse_concatenated(file_, begin + at);
            }
            return;
        }
        check(data, begin);
        const std::int64_t seam = std::max(begin + std::ssize(data) - mark, skip_);
        std::vector<std::byte> around(std::min(2 * mark, file_.size() - seam));
        file_.read(seam, around);
        check(around, seam);
    }

private:
    void check(std::span<const std::byte> data, std::int64_t begin) const {
        if (const std::size_t at = find_header(data); at != std::string::npos)
            refuse_concatenated(file_, begin + static_cast<std::int64_t>(at));
    }

    File file_;
    std::int64_t skip_;
};

}  // namespace

SigprocHeader interpret_sigproc(std::string_view name, const SigprocFields& fields) {
    const auto required = [&](std::string_view key) {
        const auto value = fields.find(key);
        if (!value) refuse(name, "the header has no '{}'. Add it.", key);
        return *value;
    };
    const int type = fields.integer("data_type", 1);
    if (type == 3) refuse_folded(name);
    if (type != 0 && type != 1 && type != 2 && type != 6) {
        refuse(name, "data_type {} is {}, not a filterbank. Search the filterbank that it was made from.", type,
               type == 4 || type == 5 ? "a Fourier spectrum" : "unknown");
    }
    // A time series has one channel, whatever number it was summed from.
    const bool series = type == 2;
    const int channels = series ? 1 : static_cast<int>(required("nchans"));

    SigprocHeader parsed;
    Packing& packing = parsed.packing;
    packing.bits = static_cast<int>(required("nbits"));
    packing.products = fields.integer("nifs", 1);
    check_dimensions(name, channels, packing.products, packing.bits);
    packing.summed = std::min(packing.products, 2);
    if (packing.bits == 32) packing.kind = SampleKind::floating;
    // A positive `signed` means unsigned to SIGPROC and signed to PRESTO.
    const int sign = fields.integer("signed", 0);
    if (sign < 0 && packing.bits == 8) packing.kind = SampleKind::signed_integer;
    parsed.doubts = {.sign = sign > 0 || (sign < 0 && packing.bits == 16), .products = true, .bit_order = true};

    Header& header = parsed.header;
    header.file = name;
    header.format = "sigproc";
    header.source_name = printable(fields.source_name.substr(0, fields.source_name.find('\0')));
    const auto* const telescope = std::ranges::find(telescopes, fields.integer("telescope_id", 0), &Telescope::id);
    if (telescope != telescopes.end()) header.telescope = telescope->name;
    header.ra_deg = unpack_angle(fields.find("src_raj"), 15, 360);
    header.dec_deg = unpack_angle(fields.find("src_dej"), 1, 90);
    header.beam = std::max(fields.integer("ibeam", 0), 0);
    header.start = start_at(name, fields.find("tstart").value_or(0));
    header.tsamp = required("tsamp");
    header.channel_mhz = std::abs(fields.find("foff").value_or(0));
    if (fields.fchannel.empty()) {
        header.freq_mhz = even_channels(required("fch1"), series ? 0 : required("foff"), channels);
    } else if (std::ssize(fields.fchannel) == channels) {
        header.freq_mhz = fields.fchannel;
        if (header.channel_mhz == 0) header.channel_mhz = typical_spacing(header.freq_mhz);
    } else {
        refuse(name, "nchans is {}, but {} frequencies are listed. Correct the header.", channels,
               fields.fchannel.size());
    }
    if (series) {
        const std::string_view note = fields.rawdatafile;
        header.summed_mhz = summed_band(note.starts_with(summed_label) ? note.substr(note.find('=') + 1) : "",
                                        fields.integer("nchans", 1), header.channel_mhz);
        // Its dispersion is already removed, so without a width it is searched as if it were very narrow.
        if (header.channel_mhz == 0) header.channel_mhz = 1e-6;
    }
    check_axes(header);

    header.barycentric = fields.integer("barycentric", 0) == 1;
    header.removed_dm = stated_dm(name, fields.find("refdm"));
    return parsed;
}

bool is_sigproc(std::string_view bytes) { return bytes.size() > 4 && bytes.substr(4).starts_with("HEADER_START"); }

std::optional<SigprocHeader> parse_sigproc(std::string_view name, std::string_view bytes) {
    auto parsed = read_sigproc(name, bytes);
    if (parsed && parsed->header.barycentric) warn_of_barycentring(name);
    return parsed;
}

std::string format_sigproc(const Header& header, const Packing& packing) {
    const bool series = header.summed_mhz.has_value();
    const bool is_signed = packing.kind == SampleKind::signed_integer;
    if (packing.row_samples != 0 || (packing.big_endian && packing.bits != 8) || (is_signed && packing.bits != 8) ||
        (packing.bits == 32 && packing.kind != SampleKind::floating) || packing.products > 2 ||
        packing.summed != packing.products) {
        throw OutputError(fmt::format(
            "{}: a SIGPROC header cannot describe the scales, byte order, sign or polarisations of these data. "
            "Convert them to total intensity in floats first.",
            header.file));
    }
    std::string bytes;
    const auto raw = [&](auto value) { bytes.append(reinterpret_cast<const char*>(&value), sizeof value); };
    const auto text = [&](std::string_view string) {
        raw(static_cast<std::int32_t>(string.size()));
        bytes += string;
    };
    const auto field = [&](std::string_view key, auto value) {
        text(key);
        raw(value);
    };
    text("HEADER_START");
    text("source_name");
    // Other readers take strings of 1 to 79 characters.
    text(header.source_name.empty() ? "unknown" : header.source_name.substr(0, 79));
    if (header.summed_mhz > 0) {
        text("rawdatafile");
        text(summed_note(*header.summed_mhz));
    }
    const auto* const telescope = std::ranges::find(telescopes, header.telescope, &Telescope::name);
    field("telescope_id", telescope == telescopes.end() ? 0 : telescope->id);
    field("machine_id", 0);
    field("data_type", series ? 2 : 1);
    if (header.ra_deg) field("src_raj", pack_angle(*header.ra_deg / 15));
    if (header.dec_deg) field("src_dej", pack_angle(*header.dec_deg));
    field("ibeam", header.beam);
    field("tstart", mjd_of(header.start));
    field("tsamp", header.tsamp);
    if (header.barycentric) field("barycentric", 1);
    if (series || header.removed_dm != 0) field("refdm", header.removed_dm);
    field("nbits", packing.bits);
    field("nifs", packing.products);
    if (is_signed) field("signed", std::int8_t{-1});
    const double step = header.freq_mhz.front() < header.freq_mhz.back() ? header.channel_mhz : -header.channel_mhz;
    field("foff", step);
    if (evenly_spaced(header.freq_mhz, step, 1e-6 * header.channel_mhz)) {
        field("fch1", header.freq_mhz.front());
        field("nchans", header.channels());
    } else {
        text("FREQUENCY_START");
        field("nchans", header.channels());
        for (const double freq : header.freq_mhz) field("fchannel", freq);
        text("FREQUENCY_END");
    }
    text("HEADER_END");
    return bytes;
}

std::unique_ptr<Source> open_sigproc(File file, const InputOptions& options) {
    SigprocHeader parsed = read_sigproc(file);
    if (parsed.header.barycentric) warn_of_barycentring(file.name());
    parsed.header.samples = whole_spectra(parsed.header, parsed.packing, file.size() - parsed.size);
    const auto spectra = sample_spectra(file, parsed.size, file.size(), parsed.header, parsed.packing);
    const Packing packing = settle_packing(parsed.header, parsed.packing, parsed.doubts, spectra, options);
    return std::make_unique<SigprocSource>(parsed, packing, std::move(file));
}

Piece sigproc_piece(const File& file) {
    SigprocHeader parsed = read_sigproc(file);
    parsed.header.samples = std::min(file.size() - parsed.size, max_bytes) * 8 / spectrum_bits(parsed);
    if (parsed.header.samples == 0) refuse(file.name(), "it holds no whole spectrum. Was it cut short?");
    return {parsed.header, parsed.packing};
}

std::vector<std::int64_t> later_sigproc_headers(const File& file) {
    // Nothing says where a file's data end, so only reading all of them shows a later header. That is done beforehand
    // where the size suggests one, unless the file is large and may just as well have been cut short.
    constexpr std::int64_t quickly_read = 1 << 30, most_alike_headers = 16, step = 1 << 20;
    const SigprocHeader first = read_sigproc(file);
    const auto fits = [&](std::int64_t headers) {
        return (file.size() - headers * first.size) * 8 % spectrum_bits(first) < 8;
    };
    if (fits(1)) return {};
    if (file.size() > quickly_read &&
        std::ranges::none_of(std::views::iota(std::int64_t{2}, most_alike_headers + 1), fits))
        return {};
    std::vector<std::int64_t> starts;
    std::vector<std::byte> bytes;
    for (std::int64_t at = first.size; at < file.size();) {
        bytes.resize(std::min(step + std::ssize(header_start) - 1, file.size() - at));
        file.read(at, bytes);
        const std::size_t found = find_header(bytes);
        if (found != std::string::npos) starts.push_back(at + static_cast<std::int64_t>(found));
        at = found == std::string::npos ? at + step : starts.back() + 1;
    }
    return starts;
}

}  // namespace hd::input
