//! The `[prices]` table: what a node costs for an hour.

use std::collections::BTreeMap;

use super::ConfigError;
use super::fallbacks::invalid;

const CAPACITY_TYPES: [&str; 3] = ["on-demand", "spot", "reserved"];

/// By instance type, and then by capacity type. A price that names none is for any.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Prices(BTreeMap<String, BTreeMap<Option<&'static str>, f64>>);

impl Prices {
    pub fn read(table: &toml::Table) -> Result<Self, ConfigError> {
        let mut prices = Self::default();
        prices.add(&[], table)?;
        Ok(prices)
    }

    /// TOML makes nested tables of a name with dots that has no quotes, so the keys are joined again.
    fn add(&mut self, outer: &[&str], table: &toml::Table) -> Result<(), ConfigError> {
        for (key, value) in table {
            let keys = [outer, &[key.as_str()]].concat();
            if let Some(inner) = value.as_table() {
                self.add(&keys, inner)?;
                continue;
            }
            let capacity =
                |key: &str| CAPACITY_TYPES.into_iter().find(|it| key.replace('_', "-").eq_ignore_ascii_case(it));
            let name = Vec::from_iter(keys.iter().copied().filter(|key| capacity(key).is_none())).join(".");
            let price = value.as_float().or(value.as_integer().map(|whole| whole as f64));
            let Some(price) = price.filter(|price| (0.0..1e9).contains(price) && !name.is_empty()) else {
                return Err(invalid(format!(
                    "the price of {} must be a number of zero or more, as in \"ml.m5.12xlarge\" = 2.77 or \
                     \"ml.m5.12xlarge\" = {{ on-demand = 2.77, spot = 0.9 }}",
                    crate::text::quote(&keys.join("."))
                )));
            };
            self.0.entry(name).or_default().insert(keys.iter().find_map(|key| capacity(key)), price);
        }
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// A node that names no capacity type is on demand.
    pub fn of(&self, instance_type: &str, capacity_type: Option<&str>) -> Option<f64> {
        self.exactly(instance_type, capacity_type).or_else(|| self.0.get(instance_type)?.get(&None).copied())
    }

    /// Not the price that is for any capacity type.
    pub fn exactly(&self, instance_type: &str, capacity_type: Option<&str>) -> Option<f64> {
        let known = CAPACITY_TYPES.into_iter().find(|known| *known == capacity_type.unwrap_or("on-demand"))?;
        self.0.get(instance_type)?.get(&Some(known)).copied()
    }

    pub fn only_instance_type(&self) -> Option<&str> {
        self.0.keys().next().filter(|_| self.0.len() == 1).map(String::as_str)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<Prices, ConfigError> {
        Prices::read(&text.parse().unwrap())
    }

    #[test]
    fn each_way_to_type_a_price_gives_it_to_its_own_capacity_type() {
        let both = |text| [Some("on-demand"), Some("spot")].map(|it| read(text).unwrap().of("ml.m5.xlarge", it));
        for text in [
            "'ml.m5.xlarge' = { on-demand = 2, spot = 0.5 }",
            "ml.m5.xlarge = { on_demand = 2.0, Spot = 0.5 }",
            "'ml.m5.xlarge' = 2\n[spot]\n'ml.m5.xlarge' = 0.5",
        ] {
            assert_eq!(both(text), [Some(2.0), Some(0.5)], "{text}");
        }
        assert_eq!(both("ml.m5.xlarge = 2"), [Some(2.0); 2]);
        assert_eq!(both("'ml.m5.xlarge' = { spot = 0.5 }"), [None, Some(0.5)]);
        assert!(["a = -1", "a = nan", "a = '$2'", "spot = 1", "a = [1]"].iter().all(|text| read(text).is_err()));
    }
}
