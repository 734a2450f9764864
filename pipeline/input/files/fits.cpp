#include "pipeline/input/files/fits.hpp"

#include <fitsio.h>

#include <algorithm>
#include <array>
#include <bit>
#include <boost/endian/conversion.hpp>
#include <mutex>
#include <vector>

#include "pipeline/base/text/text.hpp"
#include "pipeline/input/files/checks.hpp"

namespace hd::input {
namespace {

constexpr std::size_t card_bytes = 80;

/// CFITSIO keeps global tables, and not every build of it guards them.
std::mutex& library_mutex() {
    static std::mutex mutex;
    return mutex;
}

void check(std::string_view name, int status) {
    if (status == 0) return;
    std::array<char, FLEN_STATUS> why{};
    fits_get_errstatus(status, why.data());
    refuse(name, "the FITS headers are damaged or cut short ({}). Copy the file again.", why.data());
}

/// Checks the cards that open a table's header at byte `start`. CFITSIO allocates for the number of columns without
/// checking it, and asks for an arbitrary size if an earlier card is damaged.
void check_table(const File& file, std::int64_t start) {
    constexpr std::array keys{"BITPIX", "NAXIS", "NAXIS1", "NAXIS2", "PCOUNT", "GCOUNT", "TFIELDS"};
    constexpr double max_columns = 999;
    std::string cards((keys.size() + 1) * card_bytes, ' ');
    file.read(start, std::as_writable_bytes(std::span(cards)));
    if (cards.starts_with("XTENSION= 'IMAGE")) return;
    for (std::size_t i = 0; i < keys.size(); ++i) {
        const std::string_view card = std::string_view(cards).substr((i + 1) * card_bytes, card_bytes);
        const std::string_view digits = trim(card.substr(10, card.find('/', 10) - 10));
        const double value = std::ranges::all_of(digits, is_digit) ? to_number(digits).value_or(-1) : -1;
        if (!card.starts_with(fmt::format("{:8}= ", keys[i])) || value < 0 ||
            value > (i + 1 == keys.size() ? max_columns : max_bytes)) {
            refuse(file.name(), "a FITS table is damaged: its {} card reads '{}'. Copy the file again.", keys[i],
                   printable(trim(card)));
        }
    }
}

template <typename Real, typename Word>
void read_reals(const FitsColumn& column, const File& file, std::int64_t row_start, std::span<double> out) {
    std::vector<Word> stored(out.size());
    file.read(row_start + column.offset, std::as_writable_bytes(std::span(stored)));
    std::ranges::transform(stored, out.begin(), [&](Word word) {
        return std::bit_cast<Real>(boost::endian::big_to_native(word)) * column.scale + column.zero;
    });
}

}  // namespace

void FitsColumn::read(const File& file, std::int64_t row_start, std::span<double> out) const {
    if (type == 'E') {
        read_reals<float, std::uint32_t>(*this, file, row_start, out);
    } else {
        read_reals<double, std::uint64_t>(*this, file, row_start, out);
    }
}

struct FitsFile::Handle {
    explicit Handle(const File& opened) : disk(opened) {}

    std::scoped_lock<std::mutex> lock{library_mutex()};
    const File& disk;
    fitsfile* file = nullptr;
};

FitsFile::FitsFile(const File& file) : handle_(std::make_unique<Handle>(file)) {
    int status = 0;
    // Even here CFITSIO gives a meaning to a leading blank or '~'. An absolute path has neither.
    fits_open_diskfile(&handle_->file, std::filesystem::absolute(file.name()).c_str(), READONLY, &status);
    check(file.name(), status);
}

FitsFile::~FitsFile() {
    int status = 0;
    fits_close_file(handle_->file, &status);
    fits_clear_errmsg();
}

bool FitsFile::move_to_table(std::string_view name) {
    for (int type = IMAGE_HDU; type != BINARY_TBL || lower_case(text("EXTNAME")) != lower_case(name);) {
        int status = 0;
        LONGLONG next = 0;
        fits_get_hduaddrll(handle_->file, nullptr, nullptr, &next, &status);
        if (next < table_start() || next > handle_->disk.size() - fits_block_bytes) return false;
        check_table(handle_->disk, next);
        fits_movrel_hdu(handle_->file, 1, &type, &status);
        check(handle_->disk.name(), status);
    }
    return true;
}

std::string FitsFile::text(const char* key) const {
    std::array<char, FLEN_VALUE> value{};
    int status = 0;
    fits_read_key_str(handle_->file, key, value.data(), nullptr, &status);
    return status == 0 ? printable(trim(value.data())) : "";
}

std::optional<double> FitsFile::number(const char* key) const {
    std::string value = text(key);
    std::ranges::replace(value, 'D', 'E');  // FITS allows Fortran's exponent
    return to_number(value);
}

FitsColumn FitsFile::column(const char* name) const {
    int status = 0;
    int number = 0;
    fits_get_colnum(handle_->file, CASEINSEN, std::string(name).data(), &number, &status);
    if (status == COL_NOT_FOUND) return {};
    FitsColumn column;
    std::array<char, FLEN_VALUE> type{};
    LONGLONG count = 0;
    fits_get_bcolparmsll(handle_->file, number, nullptr, nullptr, type.data(), &count, &column.scale, &column.zero,
                         nullptr, nullptr, &status);
    check(handle_->disk.name(), status);
    column.type = type[0];
    column.count = count;
    column.offset = handle_->file->Fptr->tableptr[number - 1].tbcol;  // no function gives it
    return column;
}

std::int64_t FitsFile::table_start() const {
    int status = 0;
    LONGLONG start = 0;
    fits_get_hduaddrll(handle_->file, nullptr, &start, nullptr, &status);
    check(handle_->disk.name(), status);
    return start;
}

}  // namespace hd::input
