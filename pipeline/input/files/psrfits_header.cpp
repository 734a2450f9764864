// What the headers of a PSRFITS file say, in all the dialects that instruments write.

#include <algorithm>
#include <cmath>

#include "pipeline/base/text/text.hpp"
#include "pipeline/input/files/checks.hpp"
#include "pipeline/input/files/psrfits.hpp"

namespace hd::input {
namespace {

constexpr std::int64_t max_row_samples = 1 << 30;
/// Two steps of a float32, as a share of its value.
constexpr double float_jitter = 0x1p-22;

double required(const FitsFile& fits, std::string_view name, const char* key) {
    const auto value = fits.number(key);
    if (!value) refuse(name, "the PSRFITS keyword {} is '{}', not a number. Set it.", key, fits.text(key));
    return *value;
}

std::int64_t required_count(const FitsFile& fits, std::string_view name, const char* key) {
    const double value = required(fits, name, key);
    if (!is_whole(value) || value < 0)
        refuse(name, "the PSRFITS keyword {} is {}, not a count. Correct it.", key, value);
    return static_cast<std::int64_t>(value);
}

void read_primary(const FitsFile& fits, Header& header) {
    const std::string mode = lower_case(fits.text("OBS_MODE"));
    if (mode == "psr" || mode.ends_with("cal") || mode == "fold") {
        refuse(header.file,
               "this PSRFITS file holds folded profiles (OBS_MODE {}). Search a recording made in SEARCH mode.",
               fits.text("OBS_MODE"));
    }
    if (mode != "search" && mode != "srch") {
        refuse(header.file, "this is FITS, but not search-mode PSRFITS: OBS_MODE is '{}', not SEARCH.",
               fits.text("OBS_MODE"));
    }
    header.format = "psrfits";
    header.source_name = fits.text("SRC_NAME");
    header.telescope = fits.text("TELESCOP");
    header.ra_deg = right_ascension_deg(fits.text("RA"));
    header.dec_deg = declination_deg(fits.text("DEC"));
    header.beam = beam_number(fits.text("IBEAM"));
    header.coherent_dm = stated_dm(header.file, fits.number("CHAN_DM"));
    header.start = start_at(header.file, required(fits, header.file, "STT_IMJD"));
    header.start.seconds += required(fits, header.file, "STT_SMJD") + fits.number("STT_OFFS").value_or(0) +
                            fits.number("BE_DELAY").value_or(0);
}

/// A column of reals with one of two lengths, or none.
FitsColumn real_column(const FitsFile& fits, std::string_view name, const char* column, std::int64_t count,
                       std::int64_t other_count) {
    const FitsColumn found = fits.column(column);
    if (found.type == 0 || (found.is_real() && (found.count == count || found.count == other_count))) return found;
    refuse(name, "the column {} is {}{}, but should be {} reals. Correct the file.", column, found.count, found.type,
           count);
}

void read_packing(const FitsFile& fits, std::int64_t channels, PsrfitsFile& out) {
    const std::string& name = out.header.file;
    Packing& packing = out.packing;
    const FitsColumn data = out.table.data = fits.column("DATA");
    if (data.type == 0) refuse(name, "the SUBINT table has no DATA column, so there is nothing to search.");

    const std::int64_t bits = std::int64_t{packing.row_samples} * packing.products * channels * packing.bits;
    const bool bytes = data.type == 'B' || data.type == 'X';
    const bool words =
        packing.bits == 16 ? data.type == 'I' : packing.bits == 32 && (data.type == 'E' || data.type == 'J');
    const std::int64_t element_bits = data.type == 'B' ? 8 : (words ? packing.bits : 1);
    if (!(bytes || words) || bits % 8 != 0 || data.count != bits / element_bits) {
        refuse(name,
               "DATA is {}{}, which is not the whole bytes of NSBLK {} x NPOL {} x NCHAN {} x NBITS {}. Correct the "
               "header.",
               data.count, data.type, packing.row_samples, packing.products, channels, packing.bits);
    }
    const bool rescaled = data.scale != 1 || data.zero != 0;
    if (rescaled && bytes && packing.bits != 8) refuse(name, "DATA has TSCAL or TZERO on packed values. Remove them.");

    // Wider values in a column of bytes are as the recording computer held them, not as FITS would order them.
    if (bytes && packing.bits > 8) packing.big_endian = false;

    out.table.zero_off = std::abs(fits.number("ZERO_OFF").value_or(0));
    bool is_signed = fits.number("SIGNINT").value_or(0) != 0;
    if (rescaled) {
        is_signed = !bytes;  // as FITS itself has it
    } else if (packing.bits == 16 && !is_signed) {
        // Most writers store int16 and leave SIGNINT alone. A zero level in the middle of the range says otherwise.
        is_signed = out.table.zero_off < 1 << 14;
        out.doubts.sign = true;
    }
    packing.kind = is_signed || data.type == 'J' ? SampleKind::signed_integer : SampleKind::unsigned_integer;
    if (packing.bits == 32 && data.type != 'J') packing.kind = SampleKind::floating;

    const std::string order = lower_case(fits.text("POL_TYPE"));
    const bool stokes = order.starts_with("iq") || order.starts_with("stoke");
    const bool powers = order.size() >= 4 && is_letter(order[0]) && order[0] == order[1] && order[2] == order[3];
    packing.summed = packing.products == 1 || (stokes && packing.products > 2) ? 1 : 2;
    out.doubts.products = !stokes && !powers;
}

void read_frequencies(const FitsFile& fits, std::int64_t channels, const Subints& table, Header& header) {
    const FitsColumn column = real_column(fits, header.file, "DAT_FREQ", channels, channels);
    if (column.type == 0) refuse(header.file, "the SUBINT table has no DAT_FREQ column, so frequencies are unknown.");
    std::vector<double>& freq = header.freq_mhz;
    std::vector<double> last(channels);
    freq.resize(channels);
    column.read(table.file, table.row_start(0), freq);
    column.read(table.file, table.row_start(table.rows - 1), last);

    const double step = channels == 1 ? 0 : (freq.back() - freq.front()) / static_cast<double>(channels - 1);
    const double stated = std::abs(fits.number("CHAN_BW").value_or(0));
    if (channels > 1 && evenly_spaced(freq, step, float_jitter * std::max(freq.front(), freq.back()))) {
        freq = even_channels(freq.front(), step, channels);
        header.channel_mhz = std::abs(step);
    } else {
        header.channel_mhz = stated > 0 ? stated : typical_spacing(freq);
    }
    check_axes(header);
    // Some writers fill the column only in the first row.
    if (last.front() != 0 && !(std::abs(last.front() - freq.front()) < header.channel_mhz)) {
        refuse(header.file, "the first channel moves from {} to {} MHz. Split the file where it does.", freq.front(),
               last.front());
    }
}

void read_times(const FitsFile& fits, PsrfitsFile& out) {
    Subints& table = out.table;
    Piece& piece = table.piece;
    const std::string& name = out.header.file;
    const std::int64_t row_samples = out.packing.row_samples;
    piece = Piece(out.header, out.packing);
    table.row_s = static_cast<double>(row_samples) * out.header.tsamp;

    table.centres = real_column(fits, name, "OFFS_SUB", 1, 1);
    const auto value_in = [&](const FitsColumn& column, std::int64_t row) {
        double value = 0;
        if (column.is_real() && column.count == 1) column.read(table.file, table.row_start(row), {&value, 1});
        return value;
    };
    const double last_centre = value_in(table.centres, table.rows - 1);
    const double earlier_s = std::max(fits.number("NSUBOFFS").value_or(0), 0.0) * table.row_s;
    if (value_in(table.centres, 0) == 0 && last_centre == 0) {
        table.centres = {};
        const double index = value_in(fits.column("INDEXVAL"), 0);  // from 1
        piece.begin_s = earlier_s == 0 && is_whole(index) && index >= 1 ? (index - 1) * table.row_s : earlier_s;
    } else {
        // A first row that comes long before the earlier files have ended shows that OFFS_SUB has begun anew.
        if (earlier_s > 0 && table.row_begin_s(0) < earlier_s / 2) table.centres_from_s = earlier_s;
        piece.begin_s = table.row_begin_s(0);
    }

    // NSTOT counts only where it ends in the last row: some writers leave it stale, or count the whole observation.
    const double valid = fits.number("NSTOT").value_or(0) - static_cast<double>((table.rows - 1) * row_samples);
    table.last_samples =
        valid >= 1 && valid < static_cast<double>(row_samples) ? static_cast<std::int64_t>(valid) : row_samples;
    piece.end_s = table.row_begin_s(table.rows - 1) + static_cast<double>(table.last_samples) * out.header.tsamp;
    if (!(std::abs(piece.begin_s) < 1e10 && std::abs(piece.end_s) < 1e10)) {
        refuse(name, "its rows run from {} to {} s into the observation. Correct OFFS_SUB or NSUBOFFS.", piece.begin_s,
               piece.end_s);
    }
    piece.slack_s = out.header.tsamp / 2 + (table.centres.type == 'E' ? float_jitter * last_centre : 0);
    out.header.start.seconds += piece.begin_s;
}

}  // namespace

double Subints::row_begin_s(std::int64_t row) const {
    if (centres.type == 0) return piece.begin_s + static_cast<double>(row) * row_s;
    double centre = 0;
    centres.read(file, row_start(row), {&centre, 1});
    return centres_from_s + centre - row_s / 2;
}

PsrfitsFile describe_psrfits(File file) {
    PsrfitsFile out{.table = Subints(std::move(file))};
    Subints& table = out.table;
    const std::string& name = out.header.file = table.file.name();
    FitsFile fits(table.file);
    read_primary(fits, out.header);
    const std::string backend = fits.text("BACKEND");
    if (!fits.move_to_table("SUBINT")) refuse(name, "this PSRFITS file has no whole SUBINT table. Was it cut short?");

    const std::int64_t channels = required_count(fits, name, "NCHAN");
    const std::int64_t products = required_count(fits, name, "NPOL");
    const std::int64_t bits = required_count(fits, name, "NBITS");
    const std::int64_t row_samples = required_count(fits, name, "NSBLK");
    check_dimensions(name, channels, products, bits);
    if (row_samples < 1 || row_samples > max_row_samples) {
        refuse(name, "NSBLK {} is not within 1 to {}. Correct the header.", row_samples, max_row_samples);
    }
    out.header.tsamp = required(fits, name, "TBIN");
    out.packing = {.bits = static_cast<int>(bits),
                   .big_endian = bits != 8 && !(bits == 1 && backend == "FB_1BIT"),
                   .products = static_cast<int>(products),
                   .row_samples = static_cast<int>(row_samples)};
    read_packing(fits, channels, out);
    table.scales = real_column(fits, name, "DAT_SCL", products * channels, channels);
    table.offsets = real_column(fits, name, "DAT_OFFS", products * channels, channels);
    table.weights = real_column(fits, name, "DAT_WTS", channels, products * channels);

    table.start = fits.table_start();
    table.row_bytes = required_count(fits, name, "NAXIS1");
    table.stated_rows = required_count(fits, name, "NAXIS2");
    table.rows =
        std::min(table.stated_rows, (table.file.size() - table.start) / std::max<std::int64_t>(table.row_bytes, 1));
    if (table.rows < 1) {
        refuse(name, "it holds no whole row of data (NAXIS2 is {}). Was it cut short?", table.stated_rows);
    }
    read_frequencies(fits, channels, table, out.header);
    read_times(fits, out);
    table.piece.setup += backend;
    return out;
}

}  // namespace hd::input
