//! Takes a setting from the first source that has it.

use super::ConfigError;

/// Reads an environment variable.
pub type Env<'a> = &'a dyn Fn(&str) -> Option<String>;

/// The first of a flag, the file's values and a fallback.
macro_rules! first {
    ($flag:expr, $($table:expr),+ $(; $fallback:expr)?) => {
        match $flag.clone()$(.or($table.clone().map(|value| value.0)))+ {
            Some(value) => Some(value),
            None => None$(.or($fallback))?,
        }
    };
}
pub(super) use first;

pub(super) fn invalid(problem: impl Into<String>) -> ConfigError {
    ConfigError::Invalid(problem.into())
}

/// A variable of AWS's guide.
pub(super) fn guide<T>(env: Env, name: &str, parse: fn(&str) -> Result<T, String>) -> Result<Option<T>, ConfigError> {
    let value = env(name).filter(|value| !value.trim().is_empty());
    value.map(|value| parse(&value).map_err(|problem| invalid(format!("the variable {name}: {problem}")))).transpose()
}
