// A PSRDADA file is lines of "KEY value", padded with NULs to HDR_SIZE, and then a stretch of the observation's bytes.

#include "pipeline/input/files/dada.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "pipeline/base/text/text.hpp"
#include "pipeline/input/files/checks.hpp"
#include "pipeline/input/files/flat_source.hpp"

namespace hd::input {
namespace {

constexpr std::int64_t max_header_bytes = 1 << 20;

class Keys {
public:
    Keys(std::string_view name, std::string_view text) : name_(name) {
        for (std::string_view line : words(text.substr(0, text.find('\0')), "\r\n")) {
            line = trim(line.substr(0, line.find('#')));
            const std::string_view key = line.substr(0, line.find_first_of(blanks));
            values_.emplace(key, trim(line.substr(key.size())));  // the first of a key counts
        }
    }

    [[nodiscard]] std::string_view text(std::string_view key) const {
        const auto found = values_.find(key);
        return found == values_.end() || found->second == "unset" ? std::string_view{} : found->second;
    }
    [[nodiscard]] bool has(std::string_view key) const { return !text(key).empty(); }

    [[nodiscard]] double number(std::string_view key, std::optional<double> absent = {}) const {
        if (!has(key) && absent) return *absent;
        if (!has(key)) refuse(name_, "the DADA header has no {}. Add it.", key);
        const auto value = to_number(words(text(key)).front());
        if (!value) refuse(name_, "the DADA key {} is '{}', not a number. Correct it.", key, printable(text(key)));
        return *value;
    }

    [[nodiscard]] std::int64_t integer(std::string_view key, std::optional<double> absent = {}) const {
        const double value = number(key, absent);
        if (!is_whole(value)) refuse(name_, "the DADA key {} is {}, not a whole number. Correct it.", key, value);
        return static_cast<std::int64_t>(value);
    }

    [[nodiscard]] std::int64_t header_size() const {
        const std::int64_t size = integer("HDR_SIZE", usual_dada_bytes);
        if (size < 1 || size > max_header_bytes) {
            refuse(name_, "HDR_SIZE {} is not within 1 to {}. Correct it.", size, max_header_bytes);
        }
        return size;
    }

private:
    std::string_view name_;
    std::map<std::string_view, std::string_view> values_;
};

/// UTC_START often has only whole seconds. The fraction is then in PICOSECONDS, or in an MJD_START of many digits.
Epoch read_origin(std::string_view name, const Keys& keys) {
    if (!keys.has("UTC_START")) {
        if (!keys.has("MJD_START")) refuse(name, "the DADA header has neither UTC_START nor MJD_START. Add one.");
        return start_at(name, keys.number("MJD_START"));
    }
    const std::string_view text = keys.text("UTC_START");
    const std::optional<Epoch> stated = parse_utc(text);
    if (!stated) refuse(name, "UTC_START is '{}', not a time as YYYY-MM-DD-hh:mm:ss. Correct it.", printable(text));
    Epoch origin = *stated;
    constexpr std::size_t precise_mjd = std::string_view("60000.0123456789").size();
    if (const double picoseconds = keys.number("PICOSECONDS", 0); picoseconds != 0) {
        origin.seconds = std::floor(origin.seconds) + picoseconds * 1e-12;
    } else if (is_whole(origin.seconds) && keys.text("MJD_START").size() >= precise_mjd) {
        const double fraction = seconds_between(origin, start_at(name, keys.number("MJD_START")));
        if (fraction > 1e-5 && fraction < 1) origin.seconds += fraction;
    }
    return origin;
}

void read_packing(std::string_view name, const Keys& keys, DadaHeader& out) {
    const std::string state = lower_case(keys.text("STATE"));
    const std::int64_t dimensions = keys.integer("NDIM", 1);
    const std::int64_t channels = keys.integer("NCHAN", 1);
    if (state == "nyquist" || state == "analytic" || (state.empty() && (dimensions == 2 || channels == 1))) {
        refuse(name,
               "this DADA file holds voltages (NCHAN {}, NDIM {}), not detected power. Make a filterbank of it "
               "first, as digifil does.",
               channels, dimensions);
    }
    if (dimensions != 1) refuse(name, "NDIM {} cannot be read. Write the products as NPOL, with NDIM 1.", dimensions);
    const std::int64_t products = keys.integer("NPOL", 1);
    const std::int64_t stated_bits = keys.integer("NBIT");
    const std::int64_t bits = stated_bits == -32 ? 32 : stated_bits;  // as FITS marks floats
    check_dimensions(name, channels, products, bits);
    out.packing = {.bits = static_cast<int>(bits),
                   .kind = bits == 32 ? SampleKind::floating : SampleKind::unsigned_integer,
                   .products = static_cast<int>(products),
                   .summed = products == 1 || (state == "stokes" && products > 2) ? 1 : 2};
    out.doubts.products = state != "stokes" && state != "coherence";

    // Axes of length 1 may stand anywhere in the order.
    std::string order = lower_case(keys.text("ORDER"));
    if (products == 1) std::erase(order, 'p');
    if (keys.integer("NBEAM", 1) <= 1) std::erase_if(order, [](char axis) { return axis == 's' || axis == 'b'; });
    if (products > 1 && (order.empty() || order == "tf")) {
        refuse(name,
               "with NPOL {} the data may be ordered time, frequency, product or time, product, frequency. "
               "Set ORDER to TFP or TPF.",
               products);
    }
    out.interleaved = order == "tfp";
    if (!(order.empty() || order == "tf" || order == "tpf" || (out.interleaved && bits >= 8))) {
        refuse(name, "ORDER {} cannot be read. Write one beam as TF or TPF, or with 8 bits or more as TFP.",
               printable(keys.text("ORDER")));
    }
}

DadaHeader read_header(const File& file) {
    const std::int64_t size = dada_header_size(file.name(), file.head(usual_dada_bytes));
    if (file.size() < size) {
        refuse(file.name(), "the DADA header is cut short at byte {} of {}. Copy the file again.", file.size(), size);
    }
    return parse_dada(file.name(), file.head(size));
}

double seconds_per_byte(const DadaHeader& parsed) {
    return 8 * parsed.header.tsamp / static_cast<double>(parsed.packing.bytes(8, parsed.header.channels()));
}

template <std::size_t Bytes>
void separate(std::span<std::byte> spectra, std::size_t channels, std::size_t products) {
    std::vector<std::byte> stored(channels * products * Bytes);
    for (; spectra.size() >= stored.size(); spectra = spectra.subspan(stored.size())) {
        std::ranges::copy(spectra.first(stored.size()), stored.begin());
        std::byte* out = spectra.data();
        for (std::size_t p = 0; p < products; ++p) {
            for (std::size_t c = 0; c < channels; ++c)
                out = std::copy_n(&stored[(c * products + p) * Bytes], Bytes, out);
        }
    }
}

class InterleavedSource final : public DescribedSource {
public:
    explicit InterleavedSource(std::unique_ptr<Source> stored)
        : DescribedSource(stored->header(), stored->packing()), stored_(std::move(stored)) {}

    void read(std::int64_t first, std::int64_t count, std::byte* out) const override {
        stored_->read(first, count, out);
        separate_products({out, out + bytes(count)}, header().channels(), packing());
    }

private:
    std::unique_ptr<Source> stored_;
};

}  // namespace

void separate_products(std::span<std::byte> spectra, int channels, const Packing& packing) {
    const auto reorder = packing.bits == 8 ? separate<1> : (packing.bits == 16 ? separate<2> : separate<4>);
    reorder(spectra, channels, packing.products);
}

bool is_dada(std::string_view bytes) {
    const Keys keys("", bytes.substr(0, usual_dada_bytes));
    return keys.has("HDR_SIZE") || keys.has("HDR_VERSION") || (keys.has("NBIT") && keys.has("TSAMP"));
}

std::int64_t dada_header_size(std::string_view name, std::string_view start) { return Keys(name, start).header_size(); }

std::string dada_header_after(std::string_view block, std::int64_t skipped) {
    const std::string_view text = block.substr(0, block.find('\0'));
    const std::size_t size = text.size() + usual_dada_bytes;
    // The first of a key counts. An offset that is no number is left to be refused.
    std::string header = fmt::format("HDR_SIZE {}\n", size);
    const Keys keys("", text);
    const auto offset = keys.has("OBS_OFFSET") ? to_number(keys.text("OBS_OFFSET")) : 0;
    if (offset && skipped > 0) header += fmt::format("OBS_OFFSET {}\n", *offset + static_cast<double>(skipped));
    header.append(text).resize(size);
    return header;
}

DadaHeader parse_dada(std::string_view name, std::string_view text) {
    const Keys keys(name, text);
    DadaHeader out;
    out.size = keys.header_size();
    read_packing(name, keys, out);

    Header& header = out.header;
    header.file = name;
    header.format = "dada";
    header.source_name = printable(keys.text("SOURCE"));
    header.telescope = printable(keys.text("TELESCOPE"));
    header.ra_deg = right_ascension_deg(keys.text(keys.has("RA") ? "RA" : "RAJ"));
    header.dec_deg = declination_deg(keys.text(keys.has("DEC") ? "DEC" : "DECJ"));
    header.beam = beam_number(keys.text("BEAM"));
    header.tsamp = keys.number("TSAMP") / 1e6;
    const std::int64_t channels = keys.integer("NCHAN", 1);
    const double bandwidth = keys.number(keys.has("BANDWIDTH") ? "BANDWIDTH" : "BW");
    const double step = bandwidth / static_cast<double>(channels);
    header.freq_mhz =
        even_channels(keys.number(keys.has("CFREQ") ? "CFREQ" : "FREQ") - (bandwidth - step) / 2, step, channels);
    header.channel_mhz = std::abs(step);

    out.offset = keys.integer("OBS_OFFSET", 0);
    if (out.offset < 0 || out.offset > max_bytes) {
        refuse(name, "OBS_OFFSET {} is not within 0 to {}. Correct it.", out.offset, max_bytes);
    }
    const std::int64_t spectrum_bits = channels * out.packing.products * out.packing.bits;
    const std::int64_t period = std::lcm(spectrum_bits, std::int64_t{8}) / 8;
    out.lead = (period - out.offset % period) % period;
    header.start = out.origin = read_origin(name, keys);
    const std::int64_t earlier_spectra = (out.offset + out.lead) * 8 / spectrum_bits;
    header.start.seconds += static_cast<double>(earlier_spectra) * header.tsamp;
    check_axes(header);
    return out;
}

Piece dada_piece(const File& file) {
    const DadaHeader parsed = read_header(file);
    const double byte_s = seconds_per_byte(parsed);
    Piece piece(parsed.header, parsed.packing);
    if (parsed.interleaved) piece.setup += " TFP";
    piece.origin = parsed.origin;
    piece.begin_s = static_cast<double>(parsed.offset) * byte_s;
    piece.end_s = static_cast<double>(parsed.offset + file.size() - parsed.size) * byte_s;
    piece.slack_s = 0.6 * byte_s;
    return piece;
}

std::vector<std::int64_t> later_dada_headers(const File& file) {
    std::vector<std::int64_t> starts;
    for (std::string text = file.head(usual_dada_bytes);;) {
        const Keys keys(file.name(), text);
        const double data = to_number(keys.text("FILE_SIZE")).value_or(0);
        if (data < 1 || data > static_cast<double>(file.size())) return starts;
        const std::int64_t next = (starts.empty() ? 0 : starts.back()) + keys.header_size() + std::llround(data);
        if (next + std::ssize(text) > file.size()) return starts;
        file.read(next, std::as_writable_bytes(std::span(text)));
        if (!is_dada(text)) return starts;
        starts.push_back(next);
    }
}

std::unique_ptr<Source> open_dada(std::span<const std::filesystem::path> files, const InputOptions& options) {
    const DadaHeader first = read_header(File(files.front()));
    std::vector<FilePart> parts;
    std::int64_t missing = 0;
    for (const auto& path : files) {
        File file(path);
        const DadaHeader parsed = read_header(file);
        if (const auto later = later_dada_headers(file); !later.empty()) refuse_concatenated(file, later.front());
        const std::int64_t position = parsed.offset - first.offset - first.lead;
        if (!parts.empty()) missing += position - parts.back().end();
        if (parts.size() >= max_open_files) file.rest();
        parts.push_back({.file = std::move(file), .skip = parsed.size, .position = position});
    }
    check_gaps(first.header, static_cast<double>(missing) * seconds_per_byte(first) / first.header.tsamp);

    const File& file = parts.front().file;
    auto spectra = sample_spectra(file, first.size + first.lead, file.size(), first.header, first.packing);
    if (first.interleaved) separate_products(spectra, first.header.channels(), first.packing);
    const Packing packing = settle_packing(first.header, first.packing, first.doubts, spectra, options);
    auto source = flat_source(first.header, packing, std::move(parts));
    if (first.interleaved) return std::make_unique<InterleavedSource>(std::move(source));
    return source;
}

}  // namespace hd::input
