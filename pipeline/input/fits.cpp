#include "pipeline/input/fits.hpp"

#include <fitsio.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <mutex>
#include <vector>

#include "pipeline/input/checks.hpp"
#include "pipeline/input/text.hpp"

namespace hd::input {
namespace {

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

std::uint32_t swapped(std::uint32_t word) { return __builtin_bswap32(word); }
std::uint64_t swapped(std::uint64_t word) { return __builtin_bswap64(word); }

template <typename Real, typename Word>
void read_reals(const FitsColumn& column, const File& file, std::int64_t row_start, std::span<double> out) {
    std::vector<Word> stored(out.size());
    file.read(row_start + column.offset, std::as_writable_bytes(std::span(stored)));
    std::ranges::transform(stored, out.begin(),
                           [&](Word word) { return std::bit_cast<Real>(swapped(word)) * column.scale + column.zero; });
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
    std::scoped_lock<std::mutex> lock{library_mutex()};
    std::string name;
    fitsfile* file = nullptr;
};

FitsFile::FitsFile(const std::string& name) : handle_(std::make_unique<Handle>()) {
    handle_->name = name;
    int status = 0;
    // Even here CFITSIO gives a meaning to a leading blank or '~'. An absolute path has neither.
    fits_open_diskfile(&handle_->file, std::filesystem::absolute(name).c_str(), READONLY, &status);
    check(name, status);
}

FitsFile::~FitsFile() {
    int status = 0;
    fits_close_file(handle_->file, &status);
    fits_clear_errmsg();
}

bool FitsFile::move_to_table(const char* name) {
    int status = 0;
    fits_movnam_hdu(handle_->file, BINARY_TBL, std::string(name).data(), 0, &status);
    if (status == BAD_HDU_NUM) return false;
    check(handle_->name, status);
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
    check(handle_->name, status);
    column.type = type[0];
    column.count = count;
    column.offset = handle_->file->Fptr->tableptr[number - 1].tbcol;  // no function gives it
    return column;
}

std::int64_t FitsFile::table_start() const {
    int status = 0;
    LONGLONG start = 0;
    fits_get_hduaddrll(handle_->file, nullptr, &start, nullptr, &status);
    check(handle_->name, status);
    return start;
}

}  // namespace hd::input
