#pragma once

#include <SQLiteCpp/Column.h>
#include <SQLiteCpp/Database.h>
#include <SQLiteCpp/Statement.h>

#include <bit>
#include <cmath>
#include <cstring>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <type_traits>
#include <vector>

namespace hd {

/// An SQLite file that one thread uses at a time, with typed values. Failures are thrown as OutputError while
/// writing, and as InputError for a file that is only read or is damaged.
///
/// Numbers and text map to their like, NaN and an empty optional to NULL, and a vector to a blob of its bytes.
class Database {
public:
    enum class Use : std::uint8_t { read, write };

    /// A writer makes the file, and has it to itself until it is destroyed. What it has not committed is then undone.
    Database(std::filesystem::path path, Use use);

    /// The current row of a query.
    class Row {
    public:
        Row(const Database& owner, SQLite::Statement& statement) : owner_(owner), statement_(statement) {}

        /// Reads the next columns. Values past the last, which an earlier format lacks, stay as they are.
        template <class... Values>
        void read(Values&... values) {
            ((column_ < statement_.getColumnCount() ? take(statement_.getColumn(column_++), values) : void()), ...);
        }

    private:
        template <class T>
        void take(const SQLite::Column& column, T& value) const {
            if constexpr (std::is_floating_point_v<T>) {
                value = column.isNull() ? NAN : static_cast<T>(column.getDouble());
            } else if constexpr (std::is_integral_v<T>) {
                value = static_cast<T>(column.getInt64());
            } else if constexpr (std::is_same_v<T, std::string>) {
                value = column.getString();
            } else if constexpr (requires { value.has_value(); }) {
                value.reset();
                if (!column.isNull()) take(column, value.emplace());
            } else {
                const void* blob = column.getBlob();
                const auto bytes = static_cast<std::size_t>(column.getBytes());
                if (bytes % sizeof(value[0]) != 0) owner_.damaged(std::string(column.getName()) + " is cut short");
                value.resize(bytes / sizeof(value[0]));
                if (bytes > 0) std::memcpy(value.data(), blob, bytes);
            }
        }

        const Database& owner_;
        SQLite::Statement& statement_;
        int column_ = 0;
    };

    /// Runs statements that have no parameters.
    void script(const std::string& sql);

    /// Runs one statement with `values` for its parameters, and calls `visit` with each Row. Statements are kept.
    template <class Visit, class... Values>
    void each(const std::string& sql, const Visit& visit, const Values&... values) {
        try {
            SQLite::Statement& statement = prepared(sql);
            [[maybe_unused]] int index = 0;
            (bind(statement, ++index, values), ...);
            while (statement.executeStep()) {
                Row row(*this, statement);
                visit(row);
            }
        } catch (const SQLite::Exception& error) {
            fail(error);
        }
    }

    /// Adds a row of `values` to a table, in place of any with the same key, and returns its rowid.
    template <class... Values>
    std::int64_t insert(const std::string& table, const Values&... values) {
        std::string marks;
        for (std::size_t i = 0; i < sizeof...(values); ++i) marks += i == 0 ? "?" : ",?";
        each("REPLACE INTO " + table + " VALUES(" + marks + ")", [](Row&) {}, values...);
        return database_->getLastInsertRowid();
    }

    /// The one whole number that a query gives.
    std::int64_t number(const std::string& sql);

    /// Replaces all the content by that of `other`.
    void copy(Database& other);

    /// Throws InputError.
    [[noreturn]] void damaged(const std::string& how) const;

    [[nodiscard]] const std::filesystem::path& path() const { return path_; }

private:
    static_assert(std::endian::native == std::endian::little, "blobs are little-endian");

    template <class T>
    static void bind(SQLite::Statement& statement, int index, const T& value) {
        if constexpr (std::is_floating_point_v<T>) {
            statement.bind(index, double{value});
        } else if constexpr (std::is_integral_v<T>) {
            statement.bind(index, static_cast<std::int64_t>(value));
        } else if constexpr (std::is_constructible_v<std::string, T>) {
            statement.bind(index, std::string(value));
        } else if constexpr (requires { value.has_value(); }) {
            value ? bind(statement, index, *value) : statement.bind(index);
        } else {
            // A null pointer would give NULL.
            const void* bytes = value.empty() ? static_cast<const void*>("") : value.data();
            statement.bindNoCopy(index, bytes, static_cast<int>(value.size() * sizeof(value[0])));
        }
    }

    SQLite::Statement& prepared(const std::string& sql);
    [[noreturn]] void fail(const SQLite::Exception& error) const;

    std::filesystem::path path_;
    Use use_;
    std::optional<SQLite::Database> database_;
    std::map<std::string, SQLite::Statement> statements_;
};

}  // namespace hd
