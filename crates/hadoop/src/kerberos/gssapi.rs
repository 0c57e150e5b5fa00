//! The few calls of MIT's GSSAPI that a client needs. The library is loaded at the first of them,
//! so the same executable runs on a machine that lacks it.
//!
//! Errors are the library's own words. Logging in and opening a context may wait for a KDC.

#![allow(unsafe_code, reason = "foreign calls")]

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ptr::{null, null_mut};
use std::sync::LazyLock;
use std::time::Duration;

use crate::kerberos_error::LIBRARY_NAME;

const KERBEROS: Oid = Oid::new(b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x02");
const PRINCIPAL_NAME: Oid = Oid::new(b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x02\x01");
const SERVICE_AT_HOST: Oid = Oid::new(b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x01\x04");

const COMPLETE: u32 = 0;
const CONTINUE_NEEDED: u32 = 1;
const INITIATE: c_int = 1;
const INDEFINITE: u32 = u32::MAX;
const MUTUAL: u32 = 2;
/// Mutual authentication, replay and sequence checks, confidentiality and integrity. Our ticket is
/// never delegated.
const FLAGS: u32 = MUTUAL | 4 | 8 | 16 | 32;

type Handle = *mut c_void;

/// How a name is written.
#[derive(Clone, Copy)]
pub(super) enum NameType {
    Principal,
    /// `service@host`, from which the library finds the principal and its realm.
    ServiceAtHost,
}

#[repr(C)]
struct Buffer {
    length: usize,
    value: *const u8,
}

#[repr(C)]
struct Oid {
    length: u32,
    elements: *const u8,
}

/// The layout of both `gss_OID_set_desc` and, with a narrower count, `gss_key_value_set_desc`.
#[repr(C)]
struct Set<Count, Element> {
    count: Count,
    elements: *const Element,
}

macro_rules! library {
    ($($name:ident($($argument:ty),*) $(-> $result:ty)?;)*) => {
        pub(super) struct Library {
            $($name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)*
            _loaded: libloading::Library,
        }

        impl Library {
            fn open() -> Result<Self, libloading::Error> {
                // SAFETY: the library's initialisers ask nothing of us, the signatures are those of
                // gssapi.h and krb5.h, and the pointers are kept together with the library.
                unsafe {
                    let loaded = libloading::Library::new(LIBRARY_NAME)?;
                    Ok(Self { $($name: *loaded.get(stringify!($name))?,)* _loaded: loaded })
                }
            }
        }
    };
}

library! {
    gss_acquire_cred_from(*mut u32, Handle, u32, *const Set<usize, Oid>, c_int,
        *const Set<u32, [*const c_char; 2]>, *mut Handle, Handle, *mut u32) -> u32;
    gss_delete_sec_context(*mut u32, *mut Handle, *mut Buffer) -> u32;
    gss_display_status(*mut u32, u32, c_int, *const Oid, *mut u32, *mut Buffer) -> u32;
    gss_import_name(*mut u32, *const Buffer, *const Oid, *mut Handle) -> u32;
    gss_init_sec_context(*mut u32, Handle, *mut Handle, Handle, *const Oid, u32, u32, Handle,
        *const Buffer, Handle, *mut Buffer, *mut u32, *mut u32) -> u32;
    gss_release_buffer(*mut u32, *mut Buffer) -> u32;
    gss_release_cred(*mut u32, *mut Handle) -> u32;
    gss_release_name(*mut u32, *mut Handle) -> u32;
    gss_unwrap(*mut u32, Handle, *const Buffer, *mut Buffer, *mut c_int, *mut u32) -> u32;
    gss_wrap(*mut u32, Handle, c_int, u32, *const Buffer, *mut c_int, *mut Buffer) -> u32;
    // GSSAPI names neither the default cache nor the owner of an expired ticket. These are
    // libkrb5's, which it loads.
    krb5_cc_close(Handle, Handle) -> i32;
    krb5_cc_default(Handle, *mut Handle) -> i32;
    krb5_cc_default_name(Handle) -> *const c_char;
    krb5_cc_get_principal(Handle, Handle, *mut Handle) -> i32;
    krb5_free_context(Handle);
    krb5_free_principal(Handle, Handle);
    krb5_free_unparsed_name(Handle, *mut c_char);
    krb5_init_context(*mut Handle) -> i32;
    krb5_parse_name(Handle, *const c_char, *mut Handle) -> i32;
    krb5_unparse_name(Handle, Handle, *mut *mut c_char) -> i32;
}

impl Library {
    pub(super) fn get() -> Result<&'static Self, String> {
        static LIBRARY: LazyLock<Result<Library, String>> = LazyLock::new(|| {
            Library::open().map_err(|error| match std::error::Error::source(&error) {
                Some(cause) => cause.to_string(),
                None => error.to_string(),
            })
        });
        LIBRARY.as_ref().map_err(String::clone)
    }

    /// The name of the default ticket cache, and the principal whose tickets it holds.
    pub(super) fn default_cache(&self) -> Result<(String, Option<String>), String> {
        self.with_krb5(|krb5| {
            let (mut cache, mut principal) = (null_mut(), null_mut());
            // SAFETY: `krb5` is live and owns the name. The cache is used only if it was opened.
            unsafe {
                let name = text((self.krb5_cc_default_name)(krb5));
                if (self.krb5_cc_default)(krb5, &mut cache) == 0 {
                    (self.krb5_cc_get_principal)(krb5, cache, &mut principal);
                    (self.krb5_cc_close)(krb5, cache);
                }
                (name.unwrap_or_default(), self.take_principal(krb5, principal))
            }
        })
    }

    /// Adds the default realm to a principal that has none.
    pub(super) fn qualify(&self, principal: &str) -> Result<String, String> {
        let name = c_string(principal)?;
        let qualified = self.with_krb5(|krb5| {
            let mut parsed = null_mut();
            // SAFETY: `krb5` is live, and a failure leaves `parsed` null.
            unsafe {
                (self.krb5_parse_name)(krb5, name.as_ptr(), &mut parsed);
                self.take_principal(krb5, parsed)
            }
        })?;
        qualified.ok_or_else(|| "it is malformed, or has no realm and krb5.conf no default".into())
    }

    fn with_krb5<T>(&self, calls: impl FnOnce(Handle) -> T) -> Result<T, String> {
        let mut krb5 = null_mut();
        // SAFETY: it only writes the handle.
        if unsafe { (self.krb5_init_context)(&mut krb5) } != 0 {
            return Err("krb5.conf is unreadable or malformed".into());
        }
        let output = calls(krb5);
        // SAFETY: it was made above, and nothing that `calls` returns borrows from it.
        unsafe { (self.krb5_free_context)(krb5) };
        Ok(output)
    }

    /// # Safety
    ///
    /// `krb5` must be live, and `principal` null or ours to free.
    unsafe fn take_principal(&self, krb5: Handle, principal: Handle) -> Option<String> {
        if principal.is_null() {
            return None;
        }
        let mut name = null_mut();
        // SAFETY: the caller vouches for the handles. A failure leaves `name` null.
        unsafe {
            (self.krb5_unparse_name)(krb5, principal, &mut name);
            let owned = text(name);
            (self.krb5_free_unparsed_name)(krb5, name);
            (self.krb5_free_principal)(krb5, principal);
            owned
        }
    }

    /// The tickets of `principal` in `cache`, and how long they last. With a keytab, the library
    /// fills the cache whenever it is empty or stale.
    pub(super) fn acquire(
        &'static self,
        principal: &str,
        cache: &str,
        keytab: Option<&str>,
    ) -> Result<(Owned, Duration), String> {
        let name = self.import_name(principal, NameType::Principal)?;
        let (cache, keytab) = (c_string(cache)?, keytab.map(c_string).transpose()?);
        let mut sources = vec![[c"ccache".as_ptr(), cache.as_ptr()]];
        sources.extend(keytab.as_ref().map(|file| [c"client_keytab".as_ptr(), file.as_ptr()]));
        let store = Set { count: sources.len() as u32, elements: sources.as_ptr() };
        let kerberos = KERBEROS;
        let mechanisms = Set { count: 1, elements: &raw const kerberos };
        let mut credential = Owned { handle: null_mut(), release: self.gss_release_cred };
        let mut seconds = 0;
        // SAFETY: every pointer is to a local that outlives the call.
        self.call(|minor| unsafe {
            (self.gss_acquire_cred_from)(
                minor,
                name.handle,
                INDEFINITE,
                &mechanisms,
                INITIATE,
                &store,
                &mut credential.handle,
                null_mut(),
                &mut seconds,
            )
        })?;
        Ok((credential, Duration::from_secs(seconds.into())))
    }

    /// A context with `server`, which has yet to take its first step.
    pub(super) fn context(
        &'static self,
        client: Owned,
        server: &str,
        kind: NameType,
    ) -> Result<Context, String> {
        let server = self.import_name(server, kind)?;
        Ok(Context { library: self, handle: null_mut(), client, server, established: false })
    }

    fn import_name(&self, text: &str, kind: NameType) -> Result<Owned, String> {
        let kind = match kind {
            NameType::Principal => PRINCIPAL_NAME,
            NameType::ServiceAtHost => SERVICE_AT_HOST,
        };
        let mut name = Owned { handle: null_mut(), release: self.gss_release_name };
        let text = Buffer::of(text.as_bytes());
        // SAFETY: the library copies the text.
        self.call(|minor| unsafe {
            (self.gss_import_name)(minor, &text, &kind, &mut name.handle)
        })?;
        Ok(name)
    }

    /// Gives `function` the place for its minor status. A replayed or reordered message, which
    /// GSSAPI only remarks on, is an error too.
    fn call(&self, function: impl FnOnce(*mut u32) -> u32) -> Result<u32, String> {
        let mut minor = 0;
        let major = function(&mut minor);
        if matches!(major, COMPLETE | CONTINUE_NEEDED) {
            return Ok(major);
        }
        // The mechanism's status is the more precise one, where there is one.
        let (status, kind) = if minor == 0 { (major, 1) } else { (minor, 2) };
        // SAFETY: it writes only to the places given.
        let (words, _) = self.output(|buffer| unsafe {
            (self.gss_display_status)(&mut 0, status, kind, null(), &mut 0, buffer)
        });
        Err(String::from_utf8_lossy(&words).trim_end_matches('\0').to_owned())
    }

    /// Gives `function` a buffer for the library to fill, and copies it.
    fn output<T>(&self, function: impl FnOnce(*mut Buffer) -> T) -> (Vec<u8>, T) {
        let mut buffer = Buffer { length: 0, value: null() };
        let result = function(&mut buffer);
        if buffer.value.is_null() {
            return (Vec::new(), result);
        }
        // SAFETY: the library has allocated `length` bytes there, which are ours to release.
        unsafe {
            let bytes = std::slice::from_raw_parts(buffer.value, buffer.length).to_vec();
            (self.gss_release_buffer)(&mut 0, &mut buffer);
            (bytes, result)
        }
    }
}

/// A name or a credential.
pub(super) struct Owned {
    handle: Handle,
    release: unsafe extern "C" fn(*mut u32, *mut Handle) -> u32,
}

impl Drop for Owned {
    fn drop(&mut self) {
        if !self.handle.is_null() {
            // SAFETY: the handle is ours alone, and `release` is the function for its kind.
            unsafe { (self.release)(&mut 0, &mut self.handle) };
        }
    }
}

/// A client's security context with one server.
pub struct Context {
    library: &'static Library,
    handle: Handle,
    client: Owned,
    server: Owned,
    established: bool,
}

// SAFETY: MIT's handles belong to no thread, and every use of these takes `&mut self`.
unsafe impl Send for Context {}

impl Context {
    /// Whether the server has proven its name.
    pub fn is_established(&self) -> bool {
        self.established
    }

    /// Answers the server's token. The first step takes none.
    pub fn step(&mut self, token: &[u8]) -> Result<Vec<u8>, String> {
        let (library, mut flags) = (self.library, 0);
        let (answer, status) = library.output(|answer| {
            // SAFETY: the handles are live or, for a new context, null; the rest are locals.
            library.call(|minor| unsafe {
                (library.gss_init_sec_context)(
                    minor,
                    self.client.handle,
                    &mut self.handle,
                    self.server.handle,
                    &KERBEROS,
                    FLAGS,
                    INDEFINITE,
                    null_mut(),
                    &Buffer::of(token),
                    null_mut(),
                    answer,
                    &mut flags,
                    null_mut(),
                )
            })
        });
        self.established = status? == COMPLETE && flags & MUTUAL != 0;
        Ok(answer)
    }

    /// Signs `message`, and encrypts it if asked to.
    pub fn wrap(&mut self, message: &[u8], encrypt: bool) -> Result<Vec<u8>, String> {
        let (library, message, mut encrypted) = (self.library, Buffer::of(message), 0);
        let (wrapped, status) = library.output(|wrapped| {
            // SAFETY: the library refuses a context that is null or unfinished.
            library.call(|minor| unsafe {
                let wanted = encrypt.into();
                (library.gss_wrap)(minor, self.handle, wanted, 0, &message, &mut encrypted, wrapped)
            })
        });
        status.and_then(|_| as_private_as_asked(wrapped, encrypt, encrypted))
    }

    /// Verifies the server's next message, which must have been encrypted if `encrypt` is set.
    pub fn unwrap(&mut self, wrapped: &[u8], encrypt: bool) -> Result<Vec<u8>, String> {
        let (library, mut scratch, mut encrypted) = (self.library, wrapped.to_vec(), 0);
        let wrapped = Buffer { length: scratch.len(), value: scratch.as_mut_ptr().cast_const() };
        let (message, status) = library.output(|message| {
            // SAFETY: as in `wrap`. The library may write to its input, which is our own copy.
            library.call(|minor| unsafe {
                (library.gss_unwrap)(minor, self.handle, &wrapped, message, &mut encrypted, &mut 0)
            })
        });
        status.and_then(|_| as_private_as_asked(message, encrypt, encrypted))
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        if !self.handle.is_null() {
            // SAFETY: the context is ours alone.
            unsafe { (self.library.gss_delete_sec_context)(&mut 0, &mut self.handle, null_mut()) };
        }
    }
}

impl Buffer {
    fn of(bytes: &[u8]) -> Self {
        Self { length: bytes.len(), value: bytes.as_ptr() }
    }
}

impl Oid {
    const fn new(bytes: &'static [u8]) -> Self {
        Self { length: bytes.len() as u32, elements: bytes.as_ptr() }
    }
}

fn as_private_as_asked(bytes: Vec<u8>, asked: bool, encrypted: c_int) -> Result<Vec<u8>, String> {
    if asked && encrypted == 0 { Err("a message is not encrypted".into()) } else { Ok(bytes) }
}

fn c_string(text: &str) -> Result<CString, String> {
    CString::new(text).map_err(|_| format!("{text:?} holds a NUL"))
}

/// # Safety
///
/// `pointer` must be null or a C string.
unsafe fn text(pointer: *const c_char) -> Option<String> {
    // SAFETY: the caller vouches for it.
    (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) }.to_string_lossy().into_owned())
}
