#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <string_view>

namespace hd::input {

static_assert(std::endian::native == std::endian::little);

/// Takes little-endian values from the front of some bytes. Past their end it gives zeros, and says so.
class Cursor {
public:
    explicit Cursor(std::string_view bytes) : bytes_(bytes) {}

    [[nodiscard]] bool ran_out() const { return at_ > bytes_.size(); }
    [[nodiscard]] std::size_t at() const { return at_; }

    std::string_view take(std::size_t count) {
        at_ += count;
        return ran_out() ? std::string_view{} : bytes_.substr(at_ - count, count);
    }

    template <typename T>
    T number() {
        T value{};
        std::ranges::copy(take(sizeof(T)), reinterpret_cast<char*>(&value));
        return value;
    }

private:
    std::string_view bytes_;
    std::size_t at_ = 0;
};

}  // namespace hd::input
