#include "pipeline/results/store/database.hpp"

#include <SQLiteCpp/Backup.h>
#include <sqlite3.h>

#include "hd/error.hpp"
#include "pipeline/base/io/text_file.hpp"

namespace hd {
namespace {

namespace fs = std::filesystem;

/// Some clusters mount their file systems without locks. The question goes through SQLite's own descriptor, since
/// closing another would drop this process's locks on the file.
bool has_locks(const SQLite::Database& database) {
    sqlite3_file* file = nullptr;
    sqlite3_file_control(database.getHandle(), "main", SQLITE_FCNTL_FILE_POINTER, static_cast<void*>(&file));
    int locked = 0;
    return file == nullptr || file->pMethods == nullptr ||
           file->pMethods->xCheckReservedLock(file, &locked) == SQLITE_OK;
}

}  // namespace

Database::Database(fs::path path, Use use) : path_(std::move(path)), use_(use) {
    const fs::path whole = fs::absolute(path_);  // or a name that begins "file:" would be a URI
    // A reader must be able to undo what a killed writer left half done. SQLite opens read-only if it may do no more.
    const int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX | (use == Use::write ? SQLITE_OPEN_CREATE : 0);
    try {
        database_.emplace(whole.string(), flags, 0, "unix");
        if (!has_locks(*database_)) database_.emplace(whole.string(), flags, 0, "unix-none");
    } catch (const SQLite::Exception& error) {
        fail(error);
    }
    // A write-ahead log needs shared memory, which a network cannot give. A killed process needs no wait for the disk.
    if (use == Use::write) script("PRAGMA locking_mode = EXCLUSIVE; PRAGMA synchronous = OFF");
}

void Database::script(const std::string& sql) {
    try {
        database_->exec(sql);
    } catch (const SQLite::Exception& error) {
        fail(error);
    }
}

std::int64_t Database::number(const std::string& sql) {
    std::int64_t value = 0;
    each(sql, [&](Row& row) { row.read(value); });
    return value;
}

void Database::copy(Database& other) {
    try {
        if (SQLite::Backup(*database_, *other.database_).executeStep() != SQLITE_DONE) {
            other.fail(SQLite::Exception("it is locked", SQLITE_BUSY));
        }
    } catch (const SQLite::Exception& error) {
        fail(error);
    }
}

SQLite::Statement& Database::prepared(const std::string& sql) {
    SQLite::Statement& statement = statements_.try_emplace(sql, *database_, sql).first->second;
    statement.tryReset();
    return statement;
}

void Database::damaged(const std::string& how) const {
    throw InputError(path_.string() + " is damaged: " + how + ". Search again.");
}

void Database::fail(const SQLite::Exception& error) const {
    const int code = error.getErrorCode() & 0xff;
    if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB || code == SQLITE_ERROR) damaged(error.what());
    if (use_ == Use::write) {
        const int reason = code == SQLITE_FULL ? ENOSPC : database_ ? sqlite3_system_errno(database_->getHandle()) : 0;
        if (reason != 0) cannot_write(path_, reason);
        throw OutputError("Cannot write " + path_.string() + ": " + error.what() +
                          ". Make room, or choose another folder.");
    }
    if (code == SQLITE_BUSY) throw InputError(path_.string() + " is still being written. Wait for that run to end.");
    throw InputError("Cannot read " + path_.string() + ": " + error.what() +
                     ". Check its permissions, or copy it, with any -journal file, to a folder of your own.");
}

}  // namespace hd
